//! What a script can do, and that nothing it does harms the next.

use serde_json::{Value, json};

use crate::site::{Host, SECRET, Site, each};

on_both_hosts!(
    each_result_has_its_outcome,
    a_runaway_script_harms_neither_the_host_nor_the_next_run,
    the_statement_limit_counts_across_calls_and_promises,
    the_global_gives_documents_settings_modules_and_helpers,
    a_payload_behaves_as_plain_objects_do,
    secrets_are_listed_and_masked,
    logs_are_kept_in_order_up_to_their_limit,
);

/// Runs each source as a script of one project, with the fields of `start`.
pub async fn run_all(
    host: Host,
    sources: &[&str],
    others: &[(&str, &str)],
    start: Value,
) -> (Site, Vec<Value>) {
    let paths: Vec<_> = (0..sources.len()).map(|n| format!("cases/{n}.js")).collect();
    let files: Vec<_> =
        paths.iter().map(String::as_str).zip(sources.iter().copied()).chain(others.iter().copied()).collect();
    let site = Site::start(host, &files);
    let runs = each(&paths, 1, async |path| {
        let mut start = start.clone();
        start["path"] = json!(path);
        site.ended(&site.post("/scripts/run", &start).await.run()).await
    });
    let runs = runs.await;
    (site, runs)
}

async fn each_result_has_its_outcome(host: Host) {
    let mut cases: Vec<Value> = serde_json::from_str(include_str!("../cases/outcomes.json")).unwrap();
    let technical =
        |script, error| json!({"script": script, "outcome": "technical_error", "output": {"error": error}});
    cases.extend([
        technical("Symbol()", "non-serializable-return:symbol"),
        technical("const a = []; a.push(a); a", "non-serializable-return:cycle"),
        technical("({n: 1n})", "non-serializable-return:bigint"),
        technical("({success: null})", "invalid-success-type"),
        technical(
            "\r\n\r\nlet a = ;",
            "syntax-error: cases/22.js:3: unexpected token ';', primary expression",
        ),
        json!({"script": "\u{feff}if (false) return 1;\n3", "outcome": "success", "output": {"value": 3}}),
        json!({"script": "\n\nnull.a", "outcome": "business_error"}),
        json!({"script": "(async () => { throw 'lost' })(); 1", "outcome": "business_error", "output": {"error": "lost"}}),
        json!({"script": "Promise.reject(1).catch(() => {}); '😀'[0]", "outcome": "success", "output": {"value": "\u{fffd}"}}),
    ]);
    let sources: Vec<_> = cases.iter().map(|case| case["script"].as_str().unwrap()).collect();
    let (site, runs) = run_all(host, &sources, &[], json!({})).await;
    for (case, run) in cases.iter().zip(&runs) {
        assert_eq!(run["outcome"], case["outcome"], "{case}: {}", run["output"]);
        assert_eq!(run["status"], if case["outcome"] == "success" { "completed" } else { "failed" });
        assert_eq!(&run["output"], case.get("output").unwrap_or(&run["output"]), "{case}");
    }
    let thrown = site.events(runs[24]["id"].as_str().unwrap()).await;
    assert!(
        thrown[1]["payload"]["message"].as_str().unwrap().starts_with("cases/24.js:3: uncaught TypeError"),
        "{thrown:?}"
    );
    let absent = site.ended(&site.post("/scripts/run", &json!({"path": "no.js"})).await.run()).await;
    assert_eq!(absent["output"], json!({"error": "script-not-found:no.js"}));
}

async fn a_runaway_script_harms_neither_the_host_nor_the_next_run(host: Host) {
    let nested = format!("{}{}", "[".repeat(300_000), "]".repeat(300_000));
    let hangs = [
        "for (;;) {}",
        "/(a+)+$/.test('a'.repeat(60) + '!')",
        "const f = () => { Promise.resolve().then(f) }; f(); 1",
    ];
    let (_, runs) = run_all(host, &hangs, &[], json!({"timeoutSeconds": 1})).await;
    for run in runs {
        assert_eq!([&run["outcome"], &run["output"]["error"]], ["timeout", "timeout"]);
    }
    let cases = [
        ("let s = 'x'; for (;;) s += s", "heap-limit"),
        ("const all = []; for (;;) all.push(new ArrayBuffer(1 << 24))", "heap-limit"),
        ("function f() { [1].map(f) } f()", "recursion-limit"),
        (&nested, "engine-crash"),
        ("let s = 'x'; while (s.length < 5e6) s += s; s", "output-limit"),
        ("let a = []; for (let n = 0; n < 200; n++) a = [a]; a", "output-limit"),
        ("globalThis.left = 1; Object.prototype.spoilt = 1; JSON.stringify = null; throw 'done'", "done"),
    ];
    let sources: Vec<_> =
        cases.iter().flat_map(|(source, _)| [*source, "[typeof left, typeof {}.spoilt]"]).collect();
    let (_, runs) = run_all(host, &sources, &[], json!({})).await;
    for ((_, error), pair) in cases.iter().zip(runs.chunks(2)) {
        assert!(
            pair[0]["output"]["error"].as_str().unwrap().starts_with(error) && pair[0]["attempt"] == 1,
            "{:#}",
            pair[0]
        );
        assert_eq!(pair[1]["output"]["value"], json!(["undefined", "undefined"]));
    }
}

async fn the_statement_limit_counts_across_calls_and_promises(host: Host) {
    let sources = [
        "const f = () => { for (let n = 0; n < 9; n++) {} }; try { for (;;) f() } catch {}",
        "(async () => { await 0; for (;;) {} })(); 1",
        "let sum = 0; for (let n = 0; n < 100; n++) sum += n; sum",
    ];
    let (_, runs) =
        run_all(host, &sources, &[("oncue.yaml", "settings: {script.statementLimit: 20000}")], json!({}))
            .await;
    for run in &runs[..2] {
        assert!(run["output"]["error"].as_str().unwrap().starts_with("statement-limit"), "{run:#}");
    }
    assert_eq!(runs[2]["output"]["value"], 4950);
}

/// Each source must give its value.
async fn assert_values(host: Host, cases: &[(&str, Value)], others: &[(&str, &str)], start: Value) {
    let sources: Vec<_> = cases.iter().map(|(source, _)| *source).collect();
    let (_, runs) = run_all(host, &sources, others, start).await;
    for ((source, value), run) in cases.iter().zip(runs) {
        assert_eq!(run["output"], json!({"value": value}), "{source}");
    }
}

async fn the_global_gives_documents_settings_modules_and_helpers(host: Host) {
    let files = [
        ("oncue.yaml", "settings: {region: eu, mail: {from: a}}"),
        ("notes.txt", "\u{feff}héllo"),
        ("lib/a.js", "exports.a = 1; exports.b = require('./b').b; exports.data = require('../data.json')"),
        ("lib/b.js", "module.exports = {b: require('./a.js').a + 1}"),
        ("data.json", "[3]"),
    ];
    let cases = [
        (
            "[oncue.setting('region'), oncue.setting('mail.from'), oncue.setting('none')]",
            json!(["eu", "a", null]),
        ),
        ("oncue.doc.read('./notes.txt')", json!("héllo")),
        (
            "try { oncue.doc.read('.env') } catch (error) { error.message }",
            json!("there is no document `.env`"),
        ),
        ("try { oncue.doc.read('../x') } catch (error) { error instanceof Error }", json!(true)),
        (
            "[oncue.require('lib/a'), oncue.require('../lib/a.js') === oncue.require('lib/a')]",
            json!([{"a": 1, "b": 2, "data": [3]}, true]),
        ),
        ("oncue.crypto.hash('SHA-256', 'abc').substr(0, 16)", json!("ba7816bf8f01cfea")),
        (
            "oncue.crypto.hmac('sha1', 'Jefe', 'what do ya want for nothing?')",
            json!("effcdf6ae5eb2fa2d27416d5f184df9c259a7c79"),
        ),
        ("oncue.crypto.uuid() !== oncue.crypto.uuid()", json!(true)),
        ("[oncue.base64.encode('é?'), oncue.base64.decode('w6k_')]", json!(["w6k/", "é?"])),
        ("oncue.csv.parse(oncue.csv.stringify([{a: 'x,y', b: 1}]))", json!([{"a": "x,y", "b": "1"}])),
    ];
    assert_values(host, &cases, &files, json!({})).await;
}

async fn a_payload_behaves_as_plain_objects_do(host: Host) {
    let pad = "x".repeat(400);
    let payload = json!({
        "z": 1,
        "in": {"pad": pad, "n": 2.5, "__proto__": 7, "list": [{"pad": pad}]},
        "id": 9007199254740993u64,
        "a": -0.0,
    });
    let cases = [
        ("const p = oncue.params.payload; p.a; Object.keys(p)", json!(["z", "in", "id", "a"])),
        (
            "const p = oncue.params.payload; [p.id, Object.is(p.a, -0), p.in.__proto__, p.gone]",
            json!(["9007199254740993", true, 7, null]),
        ),
        (
            "const p = oncue.params.payload; const inner = p.in; inner.n = 3; [p.in.n, {...p}.in === inner]",
            json!([3, true]),
        ),
        (
            "const p = oncue.params.payload; delete p.in; p.b = 1; ['in' in p, p.hasOwnProperty('z'), Object.keys(p)]",
            json!([false, true, ["z", "id", "a", "b"]]),
        ),
        (
            "const p = Object.freeze(oncue.params.payload.in); p.n = 0; [p.n, Array.isArray(p.list), String(p)]",
            json!([2.5, true, "[object Object]"]),
        ),
        (
            "const seen = []; for (const name in oncue.params.payload.in.list[0]) seen.push(name); seen",
            json!(["pad"]),
        ),
    ];
    assert_values(host, &cases, &[], json!({"payload": payload})).await;
}

async fn secrets_are_listed_and_masked(host: Host) {
    let sources = [
        "const s = oncue.secret('HOOK_SECRET'); console.log('it is', s, {s}); ({[s]: `a ${s}`, length: s.length})",
        "throw new Error(oncue.params.payload)",
        "oncue.secret('PATH')",
    ];
    let (site, runs) =
        run_all(host, &sources, &[("oncue.yaml", "secrets: [HOOK_SECRET]")], json!({"payload": SECRET}))
            .await;
    assert_eq!(runs[0]["output"], json!({"***": "a ***", "length": SECRET.len()}));
    assert_eq!(
        site.events(runs[0]["id"].as_str().unwrap()).await[1]["payload"]["message"],
        r#"it is *** {"s":"***"}"#
    );
    assert_eq!([&runs[1]["output"]["error"], &runs[1]["envelope"]["payload"]], ["***", "***"]);
    assert!(runs[2]["output"]["error"].as_str().unwrap().contains("not listed under `secrets`"));
}

async fn logs_are_kept_in_order_up_to_their_limit(host: Host) {
    let (site, runs) = run_all(
        host,
        &["const pad = '.'.repeat(999); for (let n = 0; n < 3000; n++) console.log(n, pad)"],
        &[],
        json!({}),
    )
    .await;
    let events = site.events(runs[0]["id"].as_str().unwrap()).await;
    let [_, lines @ .., cut, last] = &events[..] else { panic!("{events:?}") };
    assert!((900..1050).contains(&lines.len()), "{}", lines.len());
    assert!(
        lines
            .iter()
            .enumerate()
            .all(|(n, line)| line["payload"]["message"].as_str().unwrap().starts_with(&format!("{n} .")))
    );
    assert!(cut["payload"]["message"].as_str().unwrap().contains("1 MiB") && last["type"] == "COMPLETED");
}
