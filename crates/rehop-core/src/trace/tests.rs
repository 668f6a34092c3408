use super::*;

fn found(text: &str) -> String {
    let Some(it) = Exception::find(text) else {
        return "none".to_owned();
    };
    let context = it.context.map(|class| format!(" < {class}"));
    format!("{}|{}{}", it.class, it.message, context.unwrap_or_default())
}

#[test]
fn each_language_gives_its_exception_with_either_line_ending() {
    let python = |last: &str| {
        format!(
            "Traceback (most recent call last):\n  File \"a.py\", line 1, in f\n    g()\n{last}\n"
        )
    };
    let chain = |link| {
        format!(
            "{}\n{link}\n\n{}",
            python("OSError: full"),
            python("Lost: no a")
        )
    };
    for (text, exception) in [
        (&*python("shop.Declined"), "shop.Declined|"),
        (
            &chain("The above exception was the direct cause of the following exception:"),
            "OSError|full",
        ),
        (
            &chain("During handling of the above exception, another exception occurred:"),
            "Lost|no a < OSError",
        ),
        (
            &chain("The above exception was the direct cause").replace("OSError", "KeyError"),
            "Lost|no a < KeyError",
        ),
        (&chain("an earlier one, which was logged"), "Lost|no a"),
        (
            "  |   File \"a.py\", line 1\n  | ExceptionGroup: all (1 sub-exception)\n  +-+-- 1 --\n    |   File \"a.py\", line 2\n    | OSError: full",
            "OSError|full",
        ),
        (
            "a.Outer: x\n\tat a.B.c(B.java:1)\nCaused by: java.lang.NullPointerException\n\tat a.B.d(B.java:2)",
            "java.lang.NullPointerException|",
        ),
        (
            "12:00 ERROR c.b.Worker: gave up java.io.IOException: full\n\tat a.B.c(B.java:1)",
            "java.io.IOException|full",
        ),
        (
            "A.OuterException: x ---> A.Declined: no card\n   at A.B.C()",
            "A.Declined|no card",
        ),
        (
            "System.AggregateException: two\n ---> A.FirstException: one\n   at A.B()\n ---> (Inner Exception #1) A.SecondException: two\n   at A.C()<---",
            "A.FirstException|one",
        ),
        (
            "NoSuchKey: it is gone\n    at get (/app/s3.js:1:2)",
            "NoSuchKey|it is gone",
        ),
        (
            "PrismaError: \nbad call\n    at run (/app/db.js:1:2)",
            "PrismaError|bad call",
        ),
        (
            "Error: x\n    at f (/a.js:1:2) {\n  cause: undefined\n}",
            "Error|x",
        ),
        (
            "12:00 http: panic serving 10.0.0.1:80: no stock\ngoroutine 7 [running]:\nmain.f()",
            "panic|no stock",
        ),
        (
            "fatal error: concurrent map writes\n\ngoroutine 7 [running]:",
            "fatal error|concurrent map writes",
        ),
        (
            "Net::ReadTimeout: too slow\n/app/a.rb:1:in 'f'",
            "Net::ReadTimeout|too slow",
        ),
        (
            "a.rb:1:in 'f': bad (very) (Shop::Bad)\n\tfrom a.rb:2:in 'g'",
            "Shop::Bad|bad (very)",
        ),
        (
            "Shop\\Bad: stuck in queue in /a.php:3\nStack trace:\n#0 {main}",
            "Shop\\Bad|stuck in queue",
        ),
        (
            "PHP Fatal error:  Uncaught Shop\\Bad in /a.php:3\nStack trace:\n#0 {main}",
            "Shop\\Bad|",
        ),
        ("starting\nValueError: no sku", "ValueError|no sku"),
        ("cannot charge: card declined: Error: x", "none"),
        ("warning: slow\nretry at 12:00", "none"),
    ] {
        assert_eq!(found(text), exception, "{text}");
        assert_eq!(found(&text.replace('\n', "\r\n")), exception, "{text}");
    }
}

#[test]
fn an_excerpt_keeps_the_exception_above_a_long_stack() {
    let log = "starting\n".repeat(100);
    let text = format!(
        "{log}panic: no stock\n\ngoroutine 1 [running]:\n{}",
        "main.f()\n".repeat(100)
    );
    assert_eq!(found(excerpt(&text, 200)), "panic|no stock");
    assert_eq!(excerpt(&text, 200).len(), 200);
    assert_eq!(excerpt(&log, 9), "starting\n");
}
