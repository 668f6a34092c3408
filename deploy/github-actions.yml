# Copy this to .github/workflows/ in the repository that holds your topology files.
# A pull request is checked and planned, a push to main is applied, and drift fails an hourly run.
#
# secret                where                       value
# REHOP_MANAGEMENT_URL  the repository              the management API, with no user in it
# REHOP_READER_URL      the repository              a user who can change nothing (see below)
# REHOP_DEPLOYER_URL    the environment production  the deployer; limit that environment to main
#
#   rabbitmqctl set_user_tags reader management
#   rabbitmqctl set_permissions -p shop reader '^$' '^$' '^$'
name: topology

on:
  pull_request:
    paths: [topology/**]
  push:
    branches: [main]
    paths: [topology/**]
  schedule:
    - cron: "17 * * * *"

permissions:
  contents: read

# One at a time, and never cancel an apply half way.
concurrency:
  group: topology-${{ github.event_name }}-${{ github.ref }}
  cancel-in-progress: false

defaults:
  run:
    shell: bash # with pipefail

env:
  # Build the image from rehop's Dockerfile, and push it to your registry.
  REHOP: >-
    docker run --rm -v ${{ github.workspace }}:/repo:ro -w /repo
    -e REHOP_URL -e REHOP_MANAGEMENT_URL registry.example.com/rehop:0.1.0
  REHOP_MANAGEMENT_URL: ${{ secrets.REHOP_MANAGEMENT_URL }}

# The runners must be able to reach the broker.
jobs:
  plan:
    if: github.event_name != 'schedule'
    runs-on: ubuntu-latest
    timeout-minutes: 15
    env:
      REHOP_URL: ${{ secrets.REHOP_READER_URL }}
    outputs:
      id: ${{ steps.plan.outputs.id }}
    steps:
      - uses: actions/checkout@v4
      - name: Check
        run: $REHOP check topology --format github
      - name: Plan
        id: plan
        # Pull requests from forks get no secrets.
        if: env.REHOP_URL != ''
        # The id is taken first, so that it is never newer than the plan that is shown.
        # A conflict fails the second command, once it is in the summary.
        run: |
          echo "id=$($REHOP plan topology --json | jq -r .id)" >> "$GITHUB_OUTPUT"
          $REHOP plan topology --format markdown | tee -a "$GITHUB_STEP_SUMMARY"

  apply:
    if: github.event_name == 'push'
    needs: plan
    # Give it required reviewers, who approve the plan in the summary.
    environment: production
    runs-on: ubuntu-latest
    timeout-minutes: 15
    env:
      REHOP_URL: ${{ secrets.REHOP_DEPLOYER_URL }}
      PLAN: ${{ needs.plan.outputs.id }}
    steps:
      - uses: actions/checkout@v4
      - name: Apply
        run: $REHOP apply topology --expect "$PLAN"

  drift:
    if: github.event_name == 'schedule'
    runs-on: ubuntu-latest
    timeout-minutes: 15
    env:
      REHOP_URL: ${{ secrets.REHOP_READER_URL }}
    steps:
      - uses: actions/checkout@v4
      - name: Compare
        run: $REHOP plan topology --exit-code --format markdown | tee -a "$GITHUB_STEP_SUMMARY"
