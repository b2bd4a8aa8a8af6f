//! A file in schedules/: a timetable plus an action.

use jiff::tz::TimeZone;

use crate::definitions::trigger::{ActionSource, Trigger};
use crate::parse::problem::Code;
use crate::parse::reader::{Fields, Node};
use crate::timetable::{self, Timetable, Written};
use crate::values::name::Name;
use crate::values::trigger_id::TriggerId;
use crate::{Json, Time};

pub const VARIABLES: [&str; 3] = ["payload", "scheduledAt", "settings"];

crate::words! {
    /// What a tick does while earlier runs of its schedule are unfinished.
    #[derive(Default)]
    pub enum Overlap {
        #[default]
        Skip = "skip",
        QueueOne = "queue-one",
        Allow = "allow",
        CancelPrevious = "cancel-previous",
    }
}

crate::words! {
    /// Which missed ticks run.
    #[derive(Default)]
    pub enum CatchUp {
        #[default]
        Latest = "latest",
        All = "all",
        None = "none",
    }
}

#[derive(Clone, Debug)]
pub enum Clock {
    Timetable(Timetable),
    /// The name of an operator's own EventBridge rule, after its bus and a `/` unless that is the default.
    Rule(String),
}

#[derive(Clone, Debug)]
pub struct Schedule {
    pub clock: Clock,
    /// The envelope's `trigger`, if this is a recipe's own.
    pub own_trigger: Option<TriggerId>,
    pub zone: TimeZone,
    pub overlap: Overlap,
    pub overlap_is_given: bool,
    pub catch_up: CatchUp,
    pub payload: Json,
    pub trigger: Trigger,
}

impl Schedule {
    pub fn read(fields: &mut Fields) -> Option<Self> {
        Self::read_for(fields, &ActionSource::Required)
    }

    /// A recipe's own trigger calls its timetable `expression`.
    pub(crate) fn read_for(fields: &mut Fields, action_source: &ActionSource) -> Option<Self> {
        let is_in_recipe = matches!(action_source, ActionSource::Given(_));
        let zone = fields
            .get("timezone")
            .and_then(|node| node.parsed(timetable::zone, "Use a name such as Europe/Berlin"));
        let zone = zone.unwrap_or(TimeZone::UTC);
        let clock_fields: &[&str] = if is_in_recipe { &["expression"] } else { &["cron", "at", "rule"] };
        let given = fields.present(clock_fields);
        let remedy =
            if is_in_recipe { "Add an `expression`" } else { "Give exactly one of `cron`, `at` and `rule`" };
        let own_trigger = match given.first() {
            Some((_, node)) if is_in_recipe => {
                node.value.as_str().map(|text| TriggerId::RecipeCron(text.trim().to_owned()))
            }
            _ => None,
        };
        let clock = match &given[..] {
            [] => fields.node.reject(Code::NoneSet, "the schedule has no timetable", remedy),
            [(name, node)] => Clock::read(name, node, &zone),
            [(first, _), (second, node), ..] => {
                node.reject(Code::MultipleSet, format!("both `{first}` and `{second}` are set"), remedy)
            }
        };
        fields.refuse(
            "idempotencyKey",
            Code::BadValue,
            "has no place in a schedule: a tick's key is its time",
            "Remove it",
        );
        for name in ["previousResult", "lastResult", "passResult"] {
            let remedy = "Keep it in a document with the tools `doc_write` and `doc_read`";
            fields.refuse(
                name,
                Code::BadValue,
                "is not supported: a tick does not get the result of the one before",
                remedy,
            );
        }
        let overlap = fields.word("overlap").unwrap_or_default();
        let catch_up = fields.word("catchUp").unwrap_or_default();
        let payload = fields.get("payload").map_or_else(Json::empty_object, |node| Json::of(node.value));
        let trigger = Trigger::read(fields, &VARIABLES, action_source);
        Some(Self {
            clock: clock?,
            own_trigger,
            zone,
            overlap,
            overlap_is_given: fields.get("overlap").is_some(),
            catch_up,
            payload,
            trigger: trigger?,
        })
    }

    pub fn trigger_id(&self, name: &Name) -> TriggerId {
        self.own_trigger.clone().unwrap_or_else(|| TriggerId::Schedule(name.clone()))
    }

    pub fn timetable(&self) -> Option<&Timetable> {
        if let Clock::Timetable(timetable) = &self.clock { Some(timetable) } else { None }
    }

    /// The first tick after `time`, if the schedule is enabled.
    pub fn next(&self, time: Time) -> Option<Time> {
        self.timetable().filter(|_| self.trigger.enabled)?.after(time)
    }

    pub fn in_words(&self) -> String {
        match &self.clock {
            Clock::Timetable(timetable) => timetable.in_words(),
            Clock::Rule(name) => format!("When the EventBridge rule {name} fires"),
        }
    }

    /// A time on the schedule's own wall clock.
    pub fn wall_time(&self, time: Time) -> String {
        time.timestamp().to_zoned_datetime(self.zone.clone()).strftime("%a %Y-%m-%d %H:%M:%S %Z").to_string()
    }
}

impl Clock {
    fn read(field: &str, node: &Node, zone: &TimeZone) -> Option<Self> {
        let cron = |text: &str| {
            Timetable::new(Written::Cron {
                expression: text.into(),
                zone: zone.iana_name().unwrap_or("UTC").into(),
            })
        };
        let at = |text: &str| Timetable::new(Written::At(Time::parse_in(text, zone)?));
        match field {
            "cron" | "expression" => {
                node.parsed(cron, "Write it like \"0 8 * * MON-FRI\"").map(Self::Timetable)
            }
            "at" => node.parsed(at, "Write year, month and day in that order").map(Self::Timetable),
            _ => node.parsed(rule_name, "Give the rule's name, not its ARN").map(Self::Rule),
        }
    }
}

fn rule_name(text: &str) -> Result<String, String> {
    let name = text.strip_prefix("default/").unwrap_or(text);
    let is_plain = |part: &str| {
        (1..=256).contains(&part.len())
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
    };
    if !name.split('/').all(is_plain) {
        return Err(format!("`{text}` is not the name of an EventBridge rule"));
    }
    Ok(name.to_owned())
}
