# A Node service, with rehop beside it. From this folder:
#
#   docker compose up -d --wait
#   echo '{"item": "tea"}' | docker compose run --rm -T apply publish --exchange '' --key orders
#   docker compose logs shipping

x-rehop: &rehop
  image: ${REHOP_IMAGE:-rehop}
  build: ../..
  environment:
    REHOP_URL: amqp://guest:guest@rabbitmq
  volumes:
    - ./rehop.yaml:/rehop.yaml:ro

services:
  rabbitmq:
    extends: {file: ../../docker-compose.yml, service: rabbitmq}

  apply:
    <<: *rehop
    command: [apply, /rehop.yaml]
    depends_on:
      rabbitmq: {condition: service_healthy}

  shipping:
    image: ${NODE_IMAGE:-node:22-slim}
    entrypoint: [node, /app/service.mjs]
    working_dir: /app
    environment: {HOST: 0.0.0.0}
    volumes:
      - ../node/service.mjs:/app/service.mjs:ro
      - ./stock.txt:/app/stock.txt:ro

  sidecar:
    <<: *rehop
    command: [consume, orders, -f, /rehop.yaml, --http, "http://shipping:8000/{queue}", --concurrency, "16"]
    restart: on-failure
    # Longer than rehop's shutdown timeout. Compose stops the sidecar before its service.
    stop_grace_period: 30s
    depends_on:
      apply: {condition: service_completed_successfully}
      shipping: {condition: service_started}
