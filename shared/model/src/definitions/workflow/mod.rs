//! A file in workflows/: a state machine.

mod graph;
pub mod machine;
pub mod parameters;
pub mod resume;
pub mod task;

use std::collections::BTreeMap;
use std::time::Duration;

pub use parameters::Parameters;

use self::task::Condition;
use self::task::Task;
use crate::definitions::retry::Retry;
use crate::definitions::trigger::OnCrash;
use crate::limits;
use crate::parse::problem::Code;
use crate::parse::reader::{Fields, Node, Reference};
use crate::values::tool::ToolName;

pub const VARIABLES: [&str; 3] = ["params", "state", "settings"];

#[derive(Clone, Debug)]
pub struct Workflow {
    pub description: Option<String>,
    pub start: String,
    pub parameters: Parameters,
    pub max_wallclock: Option<Duration>,
    pub max_tasks: u32,
    pub allowed_tools: Option<Vec<ToolName>>,
    pub states: BTreeMap<String, State>,
}

#[derive(Clone, Debug)]
pub struct State {
    pub task: Task,
    pub store_as: Option<String>,
    pub timeout: Option<Duration>,
    pub retry: Option<Retry>,
    pub on_crash: OnCrash,
    /// The state to go to, by outcome.
    pub on: Vec<(String, String)>,
    pub catch: Vec<(String, String)>,
    /// The run gives up its concurrency key while this task waits.
    pub release_key: bool,
    reads: Vec<Option<String>>,
}

/// What the states of a workflow may refer to.
pub struct Surroundings<'a> {
    states: Vec<&'a str>,
    allowed_tools: Option<&'a [ToolName]>,
}

impl Surroundings<'_> {
    fn state(&self, node: Node) -> Option<String> {
        let name = node.text()?;
        if !self.states.contains(&name.as_str()) {
            let near = crate::parse::problem::nearest(&name, self.states.iter().copied());
            node.report(
                Code::NotFound,
                format!("there is no state `{name}`"),
                near.map_or("Add it under `states`".into(), |near| format!("Write `{near}`")),
            );
        }
        Some(name)
    }
}

impl Workflow {
    pub fn read(fields: &mut Fields) -> Option<Self> {
        let (description, parameters) =
            (fields.get("description").and_then(|node| node.any_text()), Parameters::read(fields));
        let bounds = fields.object("bounds", |bounds| {
            Some((
                bounds.seconds("maxWallclockSeconds", 1..=u32::MAX),
                bounds.whole("maxTaskSpawns", 1..=1_000_000),
            ))
        });
        let (max_wallclock, max_tasks) = bounds.unwrap_or_default();
        let allowed_tools = fields.get("allowedTools").map(|node| node.list(ToolName::read));
        let (start, states) =
            (fields.require("start", "first"), fields.require("states", "{first: {type: terminal}}")?);
        let around = Surroundings {
            states: states.map()?.keys().map(String::as_str).collect(),
            allowed_tools: allowed_tools.as_deref(),
        };
        let start = start.and_then(|node| around.state(node));
        let problems_before = states.issues_so_far();
        let read: BTreeMap<_, _> =
            states.entries(|_, node| node.object(|fields| State::read(fields, &around)));
        let start = start?;
        // A state that could not be read would make those after it look unreachable.
        if states.issues_so_far() == problems_before && read.contains_key(&start) {
            graph::check(&start, &read, &states);
        }
        Some(Self {
            description,
            start,
            parameters,
            max_wallclock: max_wallclock.map(|seconds| Duration::from_secs(seconds.into())),
            max_tasks: max_tasks.unwrap_or(limits::TASKS),
            allowed_tools,
            states: read,
        })
    }
}

/// Requires that `outcome`, under `field`, is one of the task's failures or of its `own` outcomes.
fn check_route(node: &Node, field: &str, outcome: &str, own: &[String], task: &Task) {
    let is_named = |word: &&str| word.eq_ignore_ascii_case(outcome);
    let any = (field == "catch").then_some(task::ANY_FAILURE);
    let possible: Vec<_> = own.iter().map(String::as_str).chain(task.failures()).chain(any).collect();
    if possible.iter().any(is_named) {
        return;
    }
    let remedy = format!("Use one of: {}", possible.join(", "));
    if task::CATCHABLE.iter().any(is_named) {
        node.refuse_to_publish(
            format!("this {} never ends in `{outcome}`, so the route would never be taken", task.kind()),
            format!("Write `catch: {{any: …}}` for every failure. {remedy}"),
        );
    } else {
        node.report(
            Code::BadValue,
            format!("`{outcome}` is not an outcome that `{field}` can name here"),
            remedy,
        );
    }
}

impl State {
    fn read(fields: &mut Fields, around: &Surroundings) -> Option<Self> {
        let Some(kind) = fields.require("type", "script_task").and_then(|node| node.word::<task::TaskType>())
        else {
            return fields.abandon();
        };
        fields.get("description");
        let task = Task::read(kind, fields, around);
        let reads = fields.node.references().into_iter();
        let reads = reads
            .filter_map(|reference| if let Reference::Stored(name) = reference { Some(name) } else { None })
            .collect();
        let waits = task.as_ref().map_or(kind.waits(), Task::waits);
        let timeout = match &task {
            // A script's timeout is part of its action.
            _ if kind == task::TaskType::Script => None,
            _ => fields
                .seconds("timeoutSeconds", 1..=if waits { u32::MAX } else { limits::SCRIPT_MAX_SECONDS }),
        };
        let mut routes = |field, own: Option<Vec<String>>| {
            fields.entries(field, |outcome, node| {
                if let Some((task, own)) = task.as_ref().zip(own.as_ref()) {
                    check_route(&node, field, outcome, own, task);
                }
                around.state(node)
            })
        };
        let (on, catch): (Vec<_>, Vec<_>) =
            (routes("on", task.as_ref().map(Task::outcomes)), routes("catch", Some(Vec::new())));
        let (store_as, retry) = (fields.text("storeAs"), fields.object("retry", Retry::read));
        let on_crash = task
            .as_ref()
            .is_none_or(Task::acts)
            .then(|| fields.word("onCrash"))
            .flatten()
            .unwrap_or_default();
        let release_key = waits && fields.flag("releaseKey").unwrap_or(false);
        Some(Self {
            task: task?,
            store_as,
            timeout: timeout.map(|seconds| Duration::from_secs(seconds.into())),
            retry,
            on_crash,
            on,
            catch,
            release_key,
            reads,
        })
    }

    /// Whether its task depends on `state.<stored>`.
    pub fn reads(&self, stored: &str) -> bool {
        self.reads.iter().any(|name| name.as_deref().is_none_or(|name| name == stored))
    }

    /// The states that can come next, each with the outcome or condition that leads there.
    pub fn edges(&self) -> Vec<(&str, &str)> {
        let branches = match &self.task {
            Task::Condition(Condition { branches, otherwise }) => branches
                .iter()
                .map(|(when, state)| (when.source(), state.as_str()))
                .chain([("else", &**otherwise)])
                .collect(),
            _ => Vec::new(),
        };
        let routes =
            self.on.iter().chain(&self.catch).map(|(outcome, state)| (outcome.as_str(), state.as_str()));
        branches.into_iter().chain(routes).collect()
    }
}
