use super::*;

const V4_2: Option<BrokerVersion> = Some(BrokerVersion::new(4, 2, 0));

fn objects(file: &str) -> Objects {
    let file = format!("defaults: {{type: classic, parking: false}}\n{file}");
    file.parse::<Topology>().unwrap().objects().clone()
}

fn run(objects: &Objects, consumed: &str, version: Option<BrokerVersion>) -> Found {
    discover(&Input {
        vhost: "my shop",
        objects,
        version,
        topology: None,
        consumed: &consumed.split_whitespace().map(Into::into).collect(),
    })
}

/// Each as `name<source,source`.
fn found(file: &str, consumed: &str) -> String {
    let queues = run(&objects(file), consumed, V4_2).queues;
    let describe = |queue: &WatchedQueue| {
        let sources = &queue.discovered.as_ref().unwrap().sources;
        format!("{}<{}", queue.name, sources.join(","))
    };
    Vec::from_iter(queues.iter().map(describe)).join(" ")
}

fn to(queue: &str) -> String {
    format!("dead_letter: {{exchange: '', key: {queue}}}")
}

#[test]
fn the_end_of_a_dead_letter_route_is_an_error_queue_and_a_wait_queue_is_none() {
    let (work, wait, end) = (to("work"), to("wait"), to("end"));
    let ttl = "message_ttl: 5s";
    for (queues, consumed, expected) in [
        (format!("work: {{{end}}}, end: {{}}"), "", "end<work"),
        (
            format!("work: {{{end}}}, end: {{}}"),
            "work end",
            "end<work",
        ),
        (
            format!("work: {{{ttl}, {end}}}, end: {{}}"),
            "work",
            "end<work",
        ),
        (format!("work: {{{wait}}}, wait: {{{ttl}, {work}}}"), "", ""),
        (
            format!("work: {{{}}}, mid: {{{end}}}, end: {{}}", to("mid")),
            "work",
            "end<mid mid<work",
        ),
        (format!("work: {{{end}}}, end: {{{work}}}"), "", ""),
        (format!("later: {{{ttl}, {work}}}, work: {{}}"), "", ""),
        (format!("later: {{{work}}}, work: {{}}"), "work", ""),
        (format!("delay: {{{work}}}, work: {{}}"), "", ""),
        (
            format!("later: {{{work}}}, work: {{{end}}}, end: {{}}"),
            "",
            "end<work",
        ),
        (
            format!("work: {{{}}}, a.dlq: {{{ttl}, {work}}}", to("a.dlq")),
            "",
            "",
        ),
        (format!("work: {{}}, work_error: {{{ttl}, {work}}}"), "", ""),
        (
            format!("work: {{{}}}, a.dlq: {{{work}}}", to("a.dlq")),
            "",
            "a.dlq<work",
        ),
        (
            format!(
                "work: {{{}}}, week: {{{ttl}, {end}}}, end: {{}}",
                to("week")
            ),
            "",
            "end<week week<work",
        ),
    ] {
        let file = format!("queues: {{{queues}}}");
        assert_eq!(found(&file, consumed), expected, "{queues}; {consumed}");
    }
}

#[test]
fn a_policy_for_all_queues_leads_to_one_error_queue() {
    let file = "
exchanges: {dead: {type: fanout}}
queues: {a: {}, b: {}, end: {bindings: [{exchange: dead}]}}
policies: {all: {pattern: '.*', definition: {dead-letter-exchange: dead}}}";
    assert_eq!(found(file, ""), "end<a,b");
}

#[test]
fn a_queue_that_only_some_keys_reach_is_found() {
    let file = "
exchanges: {in: {type: topic}, dead: {type: direct}}
queues:
  work: {bindings: [{exchange: in, key: order.*}], dead_letter: {exchange: dead}}
  end: {bindings: [{exchange: dead, key: order.paid}]}";
    assert_eq!(found(file, ""), "end<");
}

#[test]
fn a_likely_name_with_consumers_needs_its_work_queue_beside_it() {
    let file = "queues: {a: {}, a_error: {}, error: {}, error-reports-to-send: {}, pay.failed: {}}";
    assert_eq!(found(file, ""), "a_error<a error< pay.failed<");
    assert_eq!(found(file, "a_error error pay.failed"), "a_error<a error<");
}

#[test]
fn a_ladder_is_read_from_its_objects_unless_the_file_has_it() {
    let topology = crate::fixture::topology();
    let queues = run(topology.objects(), "", V4_2).queues;
    let (own, [queue]) = (crate::fixture::orders(), &queues[..]) else {
        panic!("{queues:?}");
    };
    let shape = |it: &WatchedQueue| {
        let ladder = it.ladder.clone().unwrap();
        (it.lot(), it.retention, ladder.rungs, ladder.attempts)
    };
    assert_eq!(shape(queue), shape(&own));
    assert_eq!(queue.discovered.as_ref().unwrap().not_scanned, None);
    let beside_file = discover(&Input {
        vhost: "/",
        objects: topology.objects(),
        version: V4_2,
        topology: Some(&topology),
        consumed: &HashSet::new(),
    });
    assert!(beside_file.queues.is_empty() && beside_file.findings.is_empty());
}

fn verdict(objects: &Objects, version: Option<BrokerVersion>) -> (String, Option<String>) {
    let found = run(objects, "", version)
        .queues
        .remove(0)
        .discovered
        .unwrap();
    (found.not_scanned.unwrap_or_default(), found.policy_command)
}

fn one_queue(kind: &str, arguments: &str, more: &str) -> Objects {
    let file = format!(
        r#"{{"queues": [{{"name": "a.dlq", "arguments": {{"x-queue-type": "{kind}" {arguments}}}}}] {more}}}"#
    );
    let definitions = rehop_model::Definitions::parse("file", file.as_bytes()).unwrap();
    definitions.vhosts()[0].objects().clone()
}

#[test]
fn the_policy_outranks_the_one_that_applies_and_keeps_its_keys() {
    let policies = r#", "policies": [{"name": "p", "pattern": "dlq", "priority": 7,
        "definition": {"max-length": 9, "delivery-limit": 3}}]"#;
    let (why, command) = verdict(&one_queue("quorum", "", policies), V4_2);
    assert!(why.ends_with("is 3 (policy `p`)"), "{why}");
    assert_eq!(
        command.unwrap(),
        r#"rabbitmqctl set_policy --vhost='my shop' --apply-to queues --priority 8 rehop-look.a.dlq '^a\.dlq$' '{"delivery-limit":2147483647,"max-length":9}'"#
    );
}

#[test]
fn no_policy_is_offered_where_none_would_help() {
    let mut operated = one_queue("quorum", "", "");
    let definition = [("delivery-limit".to_owned(), 50.into())].into();
    let policy =
        rehop_model::objects::Policy::new("", rehop_model::objects::ApplyTo::Queues, 0, definition);
    operated.operator_policies.insert("host".into(), policy);
    let federated = r#", "policies": [{"name": "p", "pattern": "",
        "definition": {"federation-upstream-set": "all"}}]"#;
    for (objects, reason) in [
        (operated, "ask whoever runs the broker"),
        (
            one_queue("quorum", r#", "x-delivery-limit": 5"#, ""),
            "no policy raises an argument",
        ),
        (one_queue("stream", "", ""), "a stream"),
        (
            one_queue("classic", r#", "x-expires": 60000"#, ""),
            "count as use",
        ),
        (
            one_queue("classic", r#", "x-single-active-consumer": true"#, ""),
            "single active",
        ),
        (one_queue("classic", "", federated), "federated"),
    ] {
        let (why, command) = verdict(&objects, V4_2);
        assert!(why.contains(reason) && command.is_none(), "{why}");
    }
}

#[test]
fn an_unknown_release_is_judged_by_the_worst() {
    let objects = one_queue("quorum", "", "");
    assert_eq!(verdict(&objects, Some(BrokerVersion::new(3, 13, 0))).0, "");
    assert!(
        verdict(&objects, None)
            .0
            .contains("20 (the broker's default)")
    );
}

#[test]
fn a_delayed_retry_that_hides_messages_is_turned_off() {
    let arguments = r#", "x-delivery-limit": 2147483647, "x-delayed-retry-type": "all""#;
    let objects = one_queue("quorum", arguments, "");
    let (why, command) = verdict(&objects, Some(BrokerVersion::V4_3));
    assert!(why.contains("delayed retry"), "{why}");
    assert!(
        command
            .unwrap()
            .contains(r#""delayed-retry-type":"disabled""#)
    );
}
