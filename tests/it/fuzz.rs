//! Valid inputs to oncue's own parsers, changed at random. None may panic, and what is accepted must work.
//!
//! The inputs are the same on every run. `ONCUE_FUZZ=100` tries a hundred times as many.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use fastrand::Rng;
use http::HeaderValue;
use oncue_engine::run::LogCursor;
use oncue_model::definitions::auth::{Auth, Provider};
use oncue_model::expression::Expression;
use oncue_model::expression::template::Template;
use oncue_model::project::Project;
use oncue_model::project::bundle::Bundle;
use oncue_model::timetable::{Timetable, Written};
use oncue_model::values::time::parse_duration;
use oncue_model::{Json, Time, Word};
use oncue_web::webhook::{Delivery, provider};
use serde_json::{Value, json};

use crate::site::{Host, Site};

/// Numbers at the edges of their types, and characters of every width, or whose case changes their length.
const EDGES: &str = "0 -1 1.5 60 255 256 65535 4294967295 4294967296 9223372036854775807 -9223372036854775808 \
    18446744073709551615 1e308 1e999 null true [] {} '' ${ \\u \\ud83d é ß İ ﬁ ٣ 😀 \0 \t \r \n \u{a0} \u{301} \
    \u{2028} \u{feff}";

/// Two days before the clocks change in New York.
const NOW: &str = "2027-03-12T12:34:56.789Z";

/// Words, numbers and single marks.
fn tokens(bytes: &[u8]) -> Vec<&[u8]> {
    bytes.chunk_by(|a, b| a.is_ascii_alphanumeric() && b.is_ascii_alphanumeric()).collect()
}

fn mutate(rng: &mut Rng, input: &[u8], donor: &[u8]) -> Vec<u8> {
    let parts = if rng.u8(..4) == 0 { input.chunks(1).collect() } else { tokens(input) };
    let from = rng.usize(..=parts.len());
    let to = parts.len().min(from + [0, 1, 1, 1, 3, 20][rng.usize(..6)]);
    let replacement = match rng.u8(..7) {
        0 => Vec::new(),
        1 => vec![rng.u8(..)],
        2 => parts[from..to].concat().repeat(rng.usize(2..40)),
        3 | 4 => rng.choice(tokens(donor)).unwrap().to_vec(),
        _ => rng.choice(EDGES.split(' ').collect::<Vec<_>>()).unwrap().as_bytes().to_vec(),
    };
    [parts[..from].concat(), replacement, parts[to..].concat()].concat()
}

fn mutants(corpus: &[&str], count: usize) -> impl Iterator<Item = Vec<u8>> {
    let times: usize = std::env::var("ONCUE_FUZZ").map_or(1, |times| times.parse().unwrap());
    assert!(times > 0, "ONCUE_FUZZ=0 would try nothing");
    let mut rng = Rng::with_seed(1);
    (0..count * times).map(move |_| {
        let input = corpus[rng.usize(..corpus.len())].as_bytes();
        let donor = corpus[rng.usize(..corpus.len())].as_bytes();
        let changes = [1, 1, 2, 4][rng.usize(..4)];
        (0..changes).fold(input.to_vec(), |input, _| mutate(&mut rng, &input, donor))
    })
}

/// `accepts` must accept the corpus, and survive its mutants.
fn fuzz_bytes(corpus: &[&str], count: usize, accepts: impl Fn(&[u8]) -> bool) {
    for input in corpus {
        assert!(accepts(input.as_bytes()), "{input:?} is refused");
    }
    for input in mutants(corpus, count) {
        let survived = catch_unwind(AssertUnwindSafe(|| accepts(&input))).is_ok();
        assert!(survived, "with b\"{}\"", input.escape_ascii());
    }
}

fn fuzz(corpus: &[&str], count: usize, accepts: impl Fn(&str) -> bool) {
    fuzz_bytes(corpus, count, |bytes| accepts(&String::from_utf8_lossy(bytes)));
}

const PAYLOAD: &str =
    r#"{"n":5,"x":-2.5e3,"id":18446744073709551615,"text":"é😀 a/b","list":[1,{"a":null},[]]}"#;

fn scope(_: &str) -> Option<Json> {
    Json::parse(PAYLOAD.as_bytes()).ok()
}

#[test]
fn an_expression_gives_json_or_an_error() {
    let corpus = [
        "payload.list[1]['a']",
        "(payload.n + 1) * payload.x / 2 - payload.id % 7",
        "has(payload.a) && !(payload.n in [1, 2u]) || payload.?b.orValue(0) >= -1 ? 'yes' : \"no\"",
        "[1, 2].map(i, {'k': i * 2}).filter(m, m.k > 2).exists(m, size(m) == 1)",
        "payload.text.substring(1, 3).split(' ').join('-').replace('a', '\\u00e9').indexOf('b', 1)",
        "'%s %.2f'.format([payload.text.charAt(1), payload.x]).matches('^.+$')",
        "string(timestamp('2027-01-01T00:00:00Z') + duration('90m')) + string(b'ab')",
        "math.greatest(int(payload.x), lists.range(3).slice(0, 2).size(), double('1.5'))",
    ];
    fuzz(&corpus, 3000, |source| {
        let Ok(expression) = Expression::compile(source, &["payload"]) else { return false };
        expression.evaluate(&scope).map(|value| Json::parse(value.text().as_bytes()).unwrap()).is_ok()
    });
}

#[test]
fn a_template_gives_the_same_text_as_a_key() {
    let corpus = [
        "${payload.n}",
        "a $${b} ${payload.text}$ ${{'}': \"\\\"\"}}",
        "https://${payload.n}.example.com/${payload.text}?q=${payload.list}#${payload.x}",
    ];
    fuzz(&corpus, 2000, |text| {
        let Ok(template) = Template::compile(text, &["payload"]) else { return false };
        let text = template.text(&scope);
        assert_eq!(template.value(&scope).is_ok(), text.is_ok());
        // The members of a map come in no fixed order.
        assert!(template.key(&scope).ok().is_none_or(|key| key.len() == text.unwrap().len()));
        template.url(&scope).is_ok()
    });
}

#[test]
fn json_keeps_its_meaning() {
    let spaced = "\u{feff} { \"a\\\"\\\\\" :\r\n\t[ 1 , true , \" \\u00e9 \\ud83d\\ude00 \" ] }";
    fuzz_bytes(&[PAYLOAD, spaced, r#"["\ud83d", "\ude00\ud83d\n", "\\ud83d"]"#], 20_000, |bytes| {
        let Ok(json) = Json::parse(bytes) else { return false };
        assert_eq!(Json::parse(json.text().as_bytes()).unwrap(), json);
        if let Ok(value) = serde_json::from_slice::<Value>(bytes) {
            assert_eq!(json.read::<Value>().unwrap(), value);
        }
        true
    });
}

#[test]
fn no_signature_header_passes_under_another_secret() {
    let now = NOW.parse::<Time>().unwrap();
    let discord = Ed25519KeyPair::from_seed_unchecked(&[7; 32]).unwrap();
    // Hex is base64 too, so every provider takes these.
    let secret = hex::encode(discord.public_key());
    let other = "ab".repeat(32);
    for name in Provider::ALL.iter().copied().filter(|name| *name != Provider::None) {
        let auth = Auth::of(name, Vec::new());
        let urls = vec!["https://example.com:443/events/a".to_owned()];
        let mut sent = Delivery { body: "{}".into(), urls, ..Delivery::default() };
        if name == Provider::Discord {
            let stamp = (now.millis() / 1000).to_string();
            let signature = discord.sign(format!("{stamp}{{}}").as_bytes());
            sent.default_header("x-signature-ed25519", &hex::encode(signature));
            sent.default_header("x-signature-timestamp", &stamp);
        } else {
            provider(&auth).sign(&mut sent, &secret, "id-1", now).unwrap();
        }
        for (header, value) in &sent.headers {
            println!("with {header} of {name}");
            fuzz_bytes(&[value.to_str().unwrap()], 300, |bytes| {
                let Ok(value) = HeaderValue::from_bytes(bytes) else { return false };
                let mut changed = sent.clone();
                changed.headers.insert(header, value);
                assert!(!provider(&auth).verify(&changed, &other, now).unwrap_err().contains(&other));
                provider(&auth).verify(&changed, &secret, now).is_ok()
            });
        }
    }
}

#[test]
fn a_schedule_has_a_rule_that_wakes_for_its_next_tick() {
    let corpus = [
        "30 2 * * *",
        "*/20 0-30/5 20-2 * NOV-FEB SAT-MON",
        "0 9 1,15W,L 2 *",
        "0 0 ? * fri#2",
        "cron(0/15 8-17 ? * 6L 2027-2030)",
        "rate(90 minutes)",
        "@weekly",
    ];
    let zones = ["UTC", "America/New_York", "Australia/Lord_Howe", "Asia/Kathmandu", "Africa/Casablanca"];
    let timetable = |expression: &str, zone: &str| {
        Timetable::new(Written::Cron { expression: expression.into(), zone: zone.into() })
    };
    let now: Time = NOW.parse().unwrap();
    fuzz(&corpus, 500, |expression| {
        let Ok(schedule) = timetable(expression, zones[expression.len() % zones.len()]) else { return false };
        assert!(!schedule.in_words().is_empty());
        let ticks = schedule.ticks_after(now).take(3).collect::<Vec<_>>();
        let rules = schedule.wakeups(now);
        let Some(last) = ticks.last() else { return false };
        assert_eq!(schedule.last_ticks(now, *last, 3), ticks);
        let minute = Time::from_millis(ticks[0].millis() / 60_000 * 60_000);
        let wakes = |rule: &String| {
            timetable(rule, "UTC").unwrap().after(minute - Duration::from_secs(1)) == Some(minute)
        };
        assert!(rules.iter().any(wakes), "{minute}: {rules:?}");
        true
    });
}

#[test]
fn a_time_reads_back_as_it_is_shown() {
    let corpus = [NOW, "2027-03-01", "9998-12-31 23:59", "1970-01-01T01:00:00.5+01:00[Europe/Paris]"];
    fuzz(&corpus, 10_000, |text| {
        let Ok(time) = text.parse::<Time>() else { return false };
        assert_eq!(time.to_string().parse::<Time>(), Ok(time));
        true
    });
}

#[test]
fn a_duration_never_leads_back_in_time() {
    let now: Time = NOW.parse().unwrap();
    fuzz(&["250ms", "1h 30m", "7d", "1.5 hours", "2 weeks, 01:02:03", "P1DT2H3M4.5S"], 10_000, |text| {
        let Ok(duration) = parse_duration(text) else { return false };
        assert!(now + duration >= now && now - duration <= now);
        true
    });
}

#[test]
fn a_log_cursor_reads_back_as_it_is_shown() {
    fuzz(&["0", "12-3"], 5000, |text| {
        let Ok(cursor) = text.parse::<LogCursor>() else { return false };
        assert_eq!(cursor.to_string().parse::<LogCursor>(), Ok(cursor));
        true
    });
}

#[tokio::test]
async fn a_changed_cursor_gives_a_page_or_a_refusal() {
    let site =
        Site::start(Host::Local, &[("a.js", "for (let n = 0; n < 3; n++) console.log('.'.repeat(3000))")]);
    let id = site.post("/scripts/run", &json!({"path": "a.js"})).await.run();
    site.output(&id).await;
    let list = "01a2e5c0b4950dafe5a1-5963-433a-9556-d3a8b5253c81";
    let log = format!("/runs/{id}/events?after=");
    for (route, cursor) in [("/runs?cursor=", list), ("/inbox?cursor=", list), (log.as_str(), "2-0")] {
        for mutant in mutants(&[cursor], 200) {
            let path = route.to_owned() + &url::form_urlencoded::byte_serialize(&mutant).collect::<String>();
            let reply = site.get(&path).await;
            assert!([200, 400, 422].contains(&reply.status), "{path}: {}", reply.text());
        }
    }
}

const PROJECT: [(&str, &str); 7] = [
    (
        "oncue.yaml",
        "project: shop
settings: {region: eu}
secrets: [TOKEN]
workspaces: [build]
allowHosts: ['*.example.com', '127.0.0.1:8080']
connections: {api: {type: bearer, host: api.example.com, secret: TOKEN}}
models: {default: {provider: openai, model: m, baseUrl: 'http://127.0.0.1:1'}}",
    ),
    (
        "events/order.yaml",
        "auth: {provider: hmac, secret: [TOKEN], header: x-sig, algorithm: sha512}
methods: [POST]
filter: payload.total > 0
schema: {type: object, required: [id], properties: {id: {pattern: '^a+$'}}}
idempotencyKey: ${payload.id}
correlationKey: ${payload.id}
throttle: {limit: 10, period: 1s}
retry: {maxAttempts: 3, backoffSeconds: 1.5}
respond: {status: 200, body: 'got ${payload.id}'}
workflow: ship
params: {a: &a {n: 1}, b: {<<: *a}}",
    ),
    ("schedules/daily.yaml", "cron: 30 2 * * MON-FRI\ntimezone: Europe/Paris\ncatchUp: all\nscript: a.js"),
    ("hooks/alert.yaml", "on: [run.failed, inbox.*]\nscript: {source: document, path: a.js, timeoutSeconds: 5}"),
    (
        "recipes/helper.yaml",
        "instructions: Help\ntools: [doc_read]\ntriggers:\n  - cron: {expression: '@daily'}\n  - webhook: {path: /in, auth: none}",
    ),
    (
        "workflows/ship.yaml",
        "parameters: {n: {type: integer, default: 1}}
bounds: {maxWallclockSeconds: 60, maxTaskSpawns: 100}
start: a
states:
  a: {type: condition_task, transitions: [{if: params.n > 1, to: b}, {else: c}]}
  b: {type: gate_task, inbox: {kind: DECISION, title: t, options: [x, y]}, on: {x: c, y: z}}
  c: {type: timer_task, duration: 1h 30m, on: {fired: d}}
  d: {type: wait_task, event: order, key: '${params.n}', timeoutSeconds: 9, on: {received: e, timeout: z}}
  e: {type: tool_task, tool: http_request, params: {url: 'https://a.example.com/${params.n}'}, on: {success: f}}
  f: {type: map_task, items: [1], workflow: ship, maxConcurrency: 2, batchSize: 2, on: {success: g}}
  g: {type: shell_task, run: ls, dirName: build, env: {T: {secret: TOKEN}}, storeAs: g, on: {success: h}}
  h: {type: agent_task, recipe: helper, initialMessage: '${state.g}', on: {success: z}, catch: {timeout: z}}
  z: {type: terminal, result: {n: '${params.n}'}}",
    ),
    ("a.js", "1"),
];

#[test]
fn each_problem_of_a_definition_has_a_line_and_a_message() {
    let mut project = Bundle::default();
    for (path, text) in PROJECT {
        project.add("", path.parse().unwrap(), text.into());
    }
    for (path, text) in PROJECT.into_iter().filter(|(path, _)| path.ends_with(".yaml")) {
        println!("with {path}");
        fuzz_bytes(&[text], 150, |bytes| {
            let mut bundle = project.clone();
            bundle.add("", path.parse().unwrap(), bytes.to_vec().into());
            let (_, problems) = Project::compile(bundle.id(), bundle);
            assert!(problems.iter().all(|problem| problem.line > 0 && !problem.message.is_empty()));
            problems.is_empty()
        });
    }
}
