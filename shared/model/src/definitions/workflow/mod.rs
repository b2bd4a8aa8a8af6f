//! A file in workflows/: a state machine.

mod graph;
pub mod machine;
pub mod parameters;
pub mod resume;
pub mod task;

use std::collections::BTreeMap;
use std::time::Duration;

pub use self::parameters::Parameters;
use self::task::{ANY_FAILURE, CATCHABLE, Task, TaskType};
use crate::definitions::retry::Retry;
use crate::definitions::trigger::OnCrash;
use crate::limits;
use crate::parse::problem::{Code, nearest};
use crate::parse::reader::{Fields, Node};
use crate::parse::reference::Reference;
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
    /// The members of `state` that the task reads. `None` stands for any member.
    reads: Vec<Option<String>>,
}

/// What a workflow declares, and its states may refer to.
struct Declarations<'a> {
    states: Vec<&'a str>,
    allowed_tools: Option<&'a [ToolName]>,
}

impl Declarations<'_> {
    /// Reports a name that is no state's, but still gives it, so that the rest of the state is read.
    fn read_state_name(&self, node: Node) -> Option<String> {
        let name = node.text()?;
        if !self.states.contains(&name.as_str()) {
            let remedy = match nearest(&name, self.states.iter().copied()) {
                Some(near) => format!("Write `{near}`"),
                None => "Add it under `states`".to_owned(),
            };
            node.report(Code::NotFound, format!("there is no state `{name}`"), remedy);
        }
        Some(name)
    }
}

#[derive(Default)]
struct Bounds {
    max_wallclock: Option<Duration>,
    max_tasks: Option<u32>,
}

impl Bounds {
    fn read(fields: &mut Fields) -> Option<Self> {
        let seconds = fields.seconds("maxWallclockSeconds", 1..=u32::MAX);
        let max_tasks = fields.whole("maxTaskSpawns", 1..=1_000_000);
        Some(Self { max_wallclock: seconds.map(|seconds| Duration::from_secs(seconds.into())), max_tasks })
    }
}

impl Workflow {
    pub fn read(fields: &mut Fields) -> Option<Self> {
        let description = fields.get("description").and_then(|node| node.any_text());
        let parameters = Parameters::read(fields);
        let bounds = fields.object("bounds", Bounds::read).unwrap_or_default();
        let allowed_tools = fields.get("allowedTools").map(|node| node.list(ToolName::read));
        let start_node = fields.require("start", "first");
        let states_node = fields.require("states", "{first: {type: terminal}}")?;
        let declared = Declarations {
            states: states_node.map()?.keys().map(String::as_str).collect(),
            allowed_tools: allowed_tools.as_deref(),
        };
        let start = start_node.and_then(|node| declared.read_state_name(node));
        let issues_before = states_node.issues_so_far();
        let states: BTreeMap<_, _> =
            states_node.entries(|_, node| node.object(|fields| State::read(fields, &declared)));
        let start = start?;
        // A state that could not be read would make those after it look unreachable.
        if states_node.issues_so_far() == issues_before && states.contains_key(&start) {
            graph::check(&start, &states, &states_node);
        }
        Some(Self {
            description,
            start,
            parameters,
            max_wallclock: bounds.max_wallclock,
            max_tasks: bounds.max_tasks.unwrap_or(limits::TASKS),
            allowed_tools,
            states,
        })
    }
}

/// Reads the routes under `field`, which is `on` or `catch`. `task` is `None` if it could not be read.
fn read_routes(
    fields: &mut Fields,
    field: &'static str,
    task: Option<&Task>,
    declared: &Declarations,
) -> Vec<(String, String)> {
    fields.entries(field, |outcome, node| {
        if let Some(task) = task {
            check_route(&node, field, outcome, task);
        }
        declared.read_state_name(node)
    })
}

/// Requires that the task can end in `outcome`, and that `field` may name it.
fn check_route(node: &Node, field: &str, outcome: &str, task: &Task) {
    let failures = task.failures().into_iter().map(String::from);
    let possible: Vec<String> = if field == "catch" {
        failures.chain([ANY_FAILURE.to_owned()]).collect()
    } else {
        task.outcomes().into_iter().chain(failures).collect()
    };
    if possible.iter().any(|word| word.eq_ignore_ascii_case(outcome)) {
        return;
    }
    let remedy = format!("Use one of: {}", possible.join(", "));
    if CATCHABLE.iter().any(|word| word.eq_ignore_ascii_case(outcome)) {
        node.refuse_to_publish(
            format!("this {} never ends in `{outcome}`, so the route would never be taken", task.kind()),
            format!("Write `catch: {{any: …}}` for every failure. {remedy}"),
        );
    } else {
        let message = format!("`{outcome}` is not an outcome that `{field}` can name here");
        node.report(Code::BadValue, message, remedy);
    }
}

impl State {
    fn read(fields: &mut Fields, declared: &Declarations) -> Option<Self> {
        let Some(kind) = fields.require("type", "script_task").and_then(|node| node.word::<TaskType>())
        else {
            return fields.abandon();
        };
        // A description is only for the file's readers. Asking for it makes it a known field.
        fields.get("description");
        let task = Task::read(kind, fields, declared);
        let mut reads = Vec::new();
        for reference in fields.node.references() {
            if let Reference::StateMember(name) = reference {
                reads.push(name);
            }
        }
        let waits = task.as_ref().map_or(kind.waits(), Task::waits);
        let timeout = if kind == TaskType::Script {
            // A script's timeout is part of its action.
            None
        } else {
            let longest = if waits { u32::MAX } else { limits::SCRIPT_MAX_SECONDS };
            fields.seconds("timeoutSeconds", 1..=longest)
        };
        let on = read_routes(fields, "on", task.as_ref(), declared);
        let catch = read_routes(fields, "catch", task.as_ref(), declared);
        let store_as = fields.text("storeAs");
        let retry = fields.object("retry", Retry::read);
        let may_act = task.as_ref().is_none_or(Task::acts);
        let on_crash = if may_act { fields.word("onCrash") } else { None };
        let release_key = waits && fields.flag("releaseKey").unwrap_or(false);
        Some(Self {
            task: task?,
            store_as,
            timeout: timeout.map(|seconds| Duration::from_secs(seconds.into())),
            retry,
            on_crash: on_crash.unwrap_or_default(),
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

    /// The states that can come next, each after the outcome or condition that leads there.
    pub fn edges(&self) -> Vec<(&str, &str)> {
        let mut edges = Vec::new();
        if let Task::Condition(condition) = &self.task {
            for (when, state) in &condition.branches {
                edges.push((when.source(), state.as_str()));
            }
            edges.push(("else", condition.otherwise.as_str()));
        }
        for (outcome, state) in self.on.iter().chain(&self.catch) {
            edges.push((outcome.as_str(), state.as_str()));
        }
        edges
    }
}
