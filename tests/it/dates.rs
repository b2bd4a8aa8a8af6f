//! A script's `Date` reads text as Node does.

use std::io::Write;
use std::process::{Command, Stdio};

use fastrand::Rng;
use serde_json::{Value, json};

use crate::scripts::run_all;
use crate::site::Host;

on_both_hosts!(times_as_apis_write_them_are_read, date_is_otherwise_the_built_in);

/// What the script gives as its `value`.
async fn value_of(host: Host, source: &str, params: Value) -> Value {
    let (_site, runs) = run_all(host, &[source], &[], json!({"params": params, "timeoutSeconds": 60})).await;
    assert_eq!(runs[0]["outcome"], "success", "{}", runs[0]["output"]);
    runs[0]["output"]["value"].clone()
}

async fn times_as_apis_write_them_are_read(host: Host) {
    let cases = [
        ("2027-03-01T10:00:00.123456+00:00", Some("2027-03-01T10:00:00.123Z")),
        ("2027-03-01T10:00:00.5Z", Some("2027-03-01T10:00:00.500Z")),
        ("2027-03-01T10:00:00.000-0800", Some("2027-03-01T18:00:00.000Z")),
        ("2027-03-01T10:00", Some("2027-03-01T10:00:00.000Z")),
        ("2027-03-01 10:00:00.25+05:30", Some("2027-03-01T04:30:00.250Z")),
        ("2027-03-01 10:00:00+02", Some("2027-03-01T08:00:00.000Z")),
        ("2027-03-01 10:00:00 UTC", Some("2027-03-01T10:00:00.000Z")),
        ("Mon, 1 Mar 2027 10:00:00 -0500", Some("2027-03-01T15:00:00.000Z")),
        ("Mon Mar 01 10:00:00 +0000 2027", Some("2027-03-01T10:00:00.000Z")),
        ("March 1, 2027 12:05 AM PST", Some("2027-03-01T08:05:00.000Z")),
        ("3/1/2027", Some("2027-03-01T00:00:00.000Z")),
        ("+275760-09-13T00:00:00Z", Some("+275760-09-13T00:00:00.000Z")),
        ("+275760-09-13T00:00:00.001Z", None),
        ("2027-03-01T25:00:00Z", None),
        ("31/12/2027", None),
        ("soon", None),
        ("", None),
    ];
    let source = "oncue.params.texts.map((text) => [new Date(text), new Date(Date.parse(text))])";
    let read = value_of(host, source, json!({"texts": cases.map(|(text, _)| text)})).await;
    assert_eq!(read, json!(cases.map(|(_, time)| [time, time])));
}

async fn date_is_otherwise_the_built_in(host: Host) {
    let source = "class Later extends Date { get isLater() { return true; } }
        const later = new Later('2027-03-01T10:00:00.5Z');
        return [
          later instanceof Date && later.isLater && later.getMilliseconds() === 500,
          new Date(later).getTime() === later.getTime(),
          new Date(0).constructor === Date && Date.name === 'Date' && Date.length === 7,
          new Date({ toString: () => '1970-01-01T00:00:01.5Z', valueOf: undefined }).getTime() === 1500,
          new Date(2027, 2, 1).getTime() === Date.UTC(2027, 2, 1),
          new Date(null).getTime() === 0 && Number.isNaN(new Date(undefined).getTime()),
          Math.abs(new Date() - Date.now()) < 60000 && typeof Date('ignored') === 'string',
                    Number.isNaN(Date.parse(' '.repeat(9e6))),
          Object.keys(Date).length === 0 && Object.keys(Date.prototype).length === 0,
        ];";
    assert_eq!(value_of(host, source, json!({})).await, json!([true; 9].to_vec()));
}

/// As databases, mail, logs and people write them. The capitals `Y`, `O`, `D`, `H`, `I`, `S`, `F` and `N`
/// stand for parts, and `#` for a zone.
const FORMS: &[&str] = &[
    "Y-O-D",
    "Y-O",
    "Y-O-DTH:I#",
    "Y-O-DTH:I:S#",
    "Y-O-DTH:I:S.F#",
    "+00Y-O-DTH:I:S.F#",
    "-00Y-O-D",
    "Y-O-D H:I:S#",
    "Y-O-D H:I:S.F#",
    "Y-O-D H:I:S,F",
    "Y/O/D H:I",
    "Y.O.D",
    "O/D/Y, H:I:S pm",
    "O-D-H",
    "mon, D N Y H:I:S#",
    "monday, D-N-H H:I:S#",
    "mon N D H:I:S# Y",
    "N D, Y H:I am#",
    "D/N/Y:H:I:S#",
];
const ZONES: &[&str] = &[
    "",
    "Z",
    "z",
    "+00:00",
    "-08:00",
    "+05:30",
    "+0530",
    "+02",
    " +0100",
    " -0700 MST",
    " UTC",
    " GMT",
    " EDT",
    " CET",
    " GMT+0100 (Central European Time)",
    "+01:00[Europe/Paris]",
    " ",
];
const PIECES: &[&str] = &[
    "2027",
    "2027-03-01",
    "+002027",
    "-000000",
    "0",
    "00",
    "1",
    "03",
    "12",
    "24",
    "31",
    "59",
    "60",
    "99",
    "530",
    "0123456789",
    "10:00",
    ":",
    ":",
    "-",
    "-",
    "+",
    ".",
    "/",
    ",",
    " ",
    " ",
    " ",
    "\u{a0}",
    "(",
    ")",
    "T",
    "Z",
    "am",
    "PM",
    "GMT",
    "PST",
    "Mar",
    "sept",
    "x",
    "é",
    "\0",
    "\n",
    "\u{85}",
    "\u{2028}",
    "\u{feff}",
];

/// Some parts are a little out of their range.
fn in_common_form(rng: &mut Rng) -> String {
    let form = rng.choice(FORMS).unwrap();
    let part = |letter| match letter {
        'Y' => {
            format!("{:04}", rng.choice([0..100, 1900..2100, 0..10_000]).map(|years| rng.u32(years)).unwrap())
        }
        'O' => format!("{:02}", rng.u8(0..=13)),
        'D' => format!("{:02}", rng.u8(0..=32)),
        'H' => format!("{:02}", rng.u8(0..=25)),
        'I' | 'S' => format!("{:02}", rng.u8(0..=60)),
        'F' => (0..rng.u8(1..=12)).map(|_| rng.digit(10)).collect(),
        'N' => rng.choice(["Jan", "February", "MAY", "Sept", "dec"]).unwrap().to_owned(),
        '#' => rng.choice(ZONES).unwrap().to_string(),
        other => other.to_string(),
    };
    form.chars().map(part).collect()
}

fn jumbled(rng: &mut Rng) -> String {
    (0..rng.u8(1..=9)).map(|_| *rng.choice(PIECES).unwrap()).collect()
}

fn times_in_node(texts: &[String]) -> Vec<Option<i64>> {
    let program =
        "console.log(JSON.stringify(JSON.parse(fs.readFileSync(0)).map((text) => Date.parse(text))))";
    let mut node = Command::new("node")
        .args(["--eval", program])
        .env("TZ", "UTC")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .expect("put node on the PATH");
    node.stdin.take().unwrap().write_all(json!(texts).to_string().as_bytes()).unwrap();
    serde_json::from_slice(&node.wait_with_output().unwrap().stdout).unwrap()
}

#[tokio::test]
#[ignore = "needs node"]
async fn a_hundred_thousand_texts_agree_with_node() {
    for seed in 0..5 {
        let mut rng = Rng::with_seed(seed);
        let texts: Vec<_> = (0..10_000).flat_map(|_| [in_common_form(&mut rng), jumbled(&mut rng)]).collect();
        let expected = times_in_node(&texts);
        let source = "oncue.params.texts.map((text) => Date.parse(text))";
        let times = value_of(Host::Local, source, json!({"texts": texts})).await;
        let times: Vec<Option<i64>> = serde_json::from_value(times).unwrap();
        assert_eq!(times.len(), expected.len());
        assert!(expected.iter().flatten().count() > texts.len() / 4, "too few of the texts are dates");
        let differing: Vec<_> = (0..texts.len())
            .filter(|n| times[*n] != expected[*n])
            .map(|n| format!("{:?}: {:?}, but in Node {:?}", texts[n], times[n], expected[n]))
            .take(20)
            .collect();
        assert!(differing.is_empty(), "seed {seed}: {differing:#?}");
    }
}
