//! Timetables against an independent library, and rules against timetables.

use std::collections::BTreeMap;
use std::process::{Command, Stdio};

use fastrand::Rng;
use jiff::civil::DateTime;
use jiff::tz::Offset;
use oncue_model::Time;
use oncue_model::timetable::{self, Timetable, Written};
use oncue_model::values::time::{DAY, HOUR, MINUTE};

const ZONES: [&str; 14] = [
    "UTC",
    "Europe/Berlin",
    "Europe/London",
    "America/New_York",
    "America/Santiago",
    "America/St_Johns",
    "America/Havana",
    "Asia/Kolkata",
    "Asia/Kathmandu",
    "Australia/Melbourne",
    "Pacific/Auckland",
    "Pacific/Chatham",
    "Pacific/Kiritimati",
    "Africa/Cairo",
];
/// 2024-01-01T00:00:00Z.
const START: i64 = 1_704_067_200_000;

fn field(rng: &mut Rng, low: u32, high: u32, specials: &[&str]) -> String {
    let a = rng.u32(low..high);
    let b = rng.u32(low..=high);
    match rng.u8(..9) {
        0 | 1 => "*".into(),
        2 => format!("*/{}", rng.u32(2..=high / 2 + 1)),
        3 => format!("{a}-{}", rng.u32(a + 1..=high)),
        4 => format!("{a}-{high}/{}", rng.u32(2..5)),
        5 => format!("{a},{b}"),
        6 if !specials.is_empty() => rng.choice(specials).unwrap().to_string(),
        _ => b.to_string(),
    }
}

/// Hours around the changes of the clocks, and days that are not restricted, come up often.
fn expression(rng: &mut Rng) -> String {
    let last_hour = if rng.bool() { 3 } else { 23 };
    let time = format!("{} {}", field(rng, 0, 59, &["0", "30"]), field(rng, 0, last_hour, &["2", "23"]));
    let days = [
        field(rng, 1, 31, &["L", "LW"]),
        field(rng, 1, 12, &["MAR", "oct-nov"]),
        field(rng, 0, 7, &["MON-FRI", "5L", "SUN#2"]),
    ];
    format!("{time} {}", days.map(|field| if rng.u8(..5) < 3 { "*".into() } else { field }).join(" "))
}

fn timetable(expression: &str, zone: &str) -> Result<Timetable, String> {
    Timetable::new(Written::Cron { expression: expression.into(), zone: zone.into() })
}

/// Mostly a little before a change of the zone's clocks.
fn start(rng: &mut Rng, zone: &str) -> Time {
    let any = Time::from_millis(START) + MINUTE * rng.u32(..1_000_000);
    let change = timetable::zone(zone)
        .unwrap()
        .following(any.timestamp())
        .next()
        .map(|change| Time::from(change.timestamp()));
    change.filter(|_| rng.u8(..4) > 0).map_or(any, |change| change - MINUTE * rng.u32(120..1800))
}

#[test]
#[ignore = "needs ONCUE_TEST_PYTHON"]
fn twelve_ticks_of_five_thousand_expressions_agree_with_cronsim() {
    let python =
        std::env::var_os("ONCUE_TEST_PYTHON").expect("set ONCUE_TEST_PYTHON to a Python with cronsim");
    let mut rng = Rng::with_seed(5);
    let cases: Vec<_> = (0..5000)
        .map(|n| {
            (
                expression(&mut rng),
                ZONES[n % ZONES.len()],
                start(&mut rng, ZONES[n % ZONES.len()]).millis() / 1000,
            )
        })
        .collect();
    let mut cronsim = Command::new(python)
        .args(["-c", include_str!("cronsim_ticks.py"), "12"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    serde_json::to_writer(cronsim.stdin.take().unwrap(), &cases).unwrap();
    let expected: Vec<Option<Vec<i64>>> =
        serde_json::from_slice(&cronsim.wait_with_output().unwrap().stdout).unwrap();
    assert_eq!(expected.len(), cases.len());
    let mut compared = 0;
    let mut differing = 0;
    for ((expression, zone, start), expected) in cases.iter().zip(expected) {
        // cronsim refuses dates that never come. The last assertion keeps those few.
        let Some(expected) = expected else { continue };
        let ticks = |timetable: Timetable| {
            timetable
                .ticks_after(Time::from_millis(start * 1000))
                .take(expected.len())
                .map(|tick| tick.millis() / 1000)
                .collect()
        };
        let ours: Vec<_> = timetable(expression, zone).map(ticks).unwrap_or_default();
        if let Some((ours, theirs)) = ours.iter().zip(&expected).find(|(ours, theirs)| ours != theirs) {
            // cronsim slips where the clocks change at midnight or off the hour. For a job that follows
            // the wall clock, that clock decides: it must show a matching time exactly when we tick.
            let disputed = Time::from_millis(ours.min(theirs) * 1000);
            let wall = Time::from(
                Offset::UTC
                    .to_timestamp(timetable::zone(zone).unwrap().to_datetime(disputed.timestamp()))
                    .unwrap(),
            );
            let matches = timetable(expression, "UTC").unwrap().after(wall - MINUTE) == Some(wall);
            let follows_the_wall = expression.split(' ').take(2).any(|field| field.starts_with('*'));
            assert!(follows_the_wall && matches == (ours < theirs), "{expression} in {zone} at {disputed}");
            differing += 1;
        }
        assert_eq!(ours.len(), expected.len(), "{expression}");
        compared += 1;
    }
    assert!(compared > 4800 && differing < 20, "{differing} of {compared} differ");
}

/// A rule's expression, read by EventBridge's grammar and by nothing in the product.
struct Rule([Option<Vec<i32>>; 6]);

impl Rule {
    fn parse(expression: &str) -> Self {
        assert!(expression.len() <= 256);
        let fields: [&str; 6] = expression
            .strip_prefix("cron(")
            .unwrap()
            .strip_suffix(')')
            .unwrap()
            .split(' ')
            .collect::<Vec<_>>()
            .try_into()
            .unwrap();
        assert!(
            (fields[2] == "?") != (fields[4] == "?") && expression.matches('?').count() == 1,
            "{expression}"
        );
        let bounds = [0..=59, 0..=23, 1..=31, 1..=12, 1..=7, 1970..=2199];
        Self(std::array::from_fn(|n| {
            let number =
                |text: &str| text.parse().ok().filter(|value| bounds[n].contains(value)).expect(expression);
            let stretch = |part: &str| {
                part.split_once('-')
                    .map_or_else(|| number(part)..=number(part), |(a, b)| number(a)..=number(b))
            };
            (!matches!(fields[n], "*" | "?")).then(|| fields[n].split(',').flat_map(stretch).collect())
        }))
    }

    fn wakes(&self, at: DateTime) -> bool {
        let [minute, hour, day, month, weekday] =
            [at.minute(), at.hour(), at.day(), at.month(), at.weekday().to_sunday_one_offset()]
                .map(i32::from);
        self.0
            .iter()
            .zip([minute, hour, day, month, weekday, at.year().into()])
            .all(|(values, value)| values.as_ref().is_none_or(|values| values.contains(&value)))
    }
}

fn rules_of(timetable: &Timetable) -> Vec<Rule> {
    timetable.wakeups(Time::from_millis(START)).iter().map(|expression| Rule::parse(expression)).collect()
}

fn utc(time: Time) -> DateTime {
    Offset::UTC.to_datetime(time.timestamp())
}

fn every_zone() -> Vec<String> {
    jiff::tz::db()
        .available()
        .map(|name| name.to_string())
        .filter(|name| timetable::zone(name).is_ok())
        .collect()
}

/// There is no end to expressions, so this many are drawn at random.
const EXPRESSIONS: usize = 300;
/// Ticks have no end either. They are sampled where rules go wrong, around twelve years of changes of the
/// clocks, and at random times over about as long.
const CLOCK_CHANGES: usize = 24;
const RANDOM_TIMES: usize = 40;
const TICKS_AFTER_EACH: usize = 3;

#[test]
fn rules_are_valid_and_wake_in_the_minute_of_each_sampled_tick() {
    let mut rng = Rng::with_seed(6);
    let zones = every_zone();
    let mut checked = 0;
    for n in 0..EXPRESSIONS {
        let zone = if n % 2 == 0 {
            rng.choice(&zones).unwrap()
        } else {
            *rng.choice(&[&ZONES[..], &["Australia/Lord_Howe"]].concat()).unwrap()
        };
        let expression = match n % 10 {
            0 => format!("rate({} {})", rng.u32(1..100), rng.choice(["minutes", "hours", "days"]).unwrap()),
            1 => format!("{} {}", field(&mut rng, 0, 59, &[]), expression(&mut rng)),
            2 => format!("cron(30 2 ? * {} 2025-2040)", rng.choice(["1", "2-6", "1L", "7#1"]).unwrap()),
            _ => expression(&mut rng),
        };
        // Some random expressions name a date that never comes. The last assertion keeps those few.
        let Ok(timetable) = timetable(&expression, zone) else { continue };
        let rules = rules_of(&timetable);
        let beginning = Time::from_millis(START);
        assert!(rules.len() <= 4, "{expression} in {zone}");
        let changes = timetable::zone(zone)
            .unwrap()
            .following(beginning.timestamp())
            .take(CLOCK_CHANGES)
            .map(|change| Time::from(change.timestamp()))
            .collect::<Vec<_>>();
        let around = changes
            .into_iter()
            .flat_map(|change| [change - HOUR, change - MINUTE])
            .map(|time| time.max(beginning));
        for from in around.chain((0..RANDOM_TIMES).map(|_| beginning + MINUTE * rng.u32(..6_000_000))) {
            for tick in timetable.ticks_after(from).take(TICKS_AFTER_EACH) {
                assert!(rules.iter().any(|rule| rule.wakes(utc(tick))), "{expression} in {zone} at {tick}");
                checked += 1;
            }
        }
    }
    assert!(checked > 30_000);
}

/// On the day that the clocks skip its time, a job has a third time in UTC: the end of the gap.
#[test]
fn a_daily_job_wakes_at_most_twice_a_day_but_for_the_gap() {
    for zone in ZONES.into_iter().chain(["Australia/Lord_Howe"]) {
        for (expression, gaps) in [("0 8 * * *", 0), ("45 17 * * *", 0), ("15 2 * * *", 5)] {
            let rules = rules_of(&timetable(expression, zone).unwrap());
            let mut wakes = BTreeMap::<_, usize>::new();
            for quarter in 0..366 * 96 {
                let at = utc(Time::from_millis(START) + DAY / 96 * quarter);
                *wakes.entry(at.date()).or_default() += rules.iter().filter(|rule| rule.wakes(at)).count();
            }
            assert!(wakes.values().all(|wakes| (1..=3).contains(wakes)), "{expression} in {zone}");
            assert!(
                wakes.values().filter(|wakes| **wakes == 3).count() <= 2 * gaps,
                "{expression} in {zone}"
            );
        }
    }
}
