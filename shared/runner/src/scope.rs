//! Where in a run a script or a tool is called from, and so what it may do.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use oncue_engine::worker::Attempt;
use oncue_model::definitions::trigger::OnCrash;
use oncue_model::values::permission::Lineage;
use oncue_model::values::secret::{Secret, SecretName, expose};
use oncue_script::ScriptUsage;

use crate::Runner;
use crate::failure::{Failure, WorkResult};

oncue_model::words! {
    pub enum ScopeKind {
        /// Started by a trigger or by hand: it starts no work and changes no workspace.
        Trigger = "TRIGGER_SCOPED",
        /// Called by a workflow or an agent.
        Process = "PROCESS_SCOPED",
    }
}

pub struct Scope<'a> {
    pub runner: &'a Runner,
    pub attempt: &'a Attempt,
    pub kind: ScopeKind,
    pub lineage: Lineage,
    /// Names this place in the run, and stays the same after a crash. The ids of what is started from here
    /// are derived from it.
    pub step: String,
    /// How many scripts are waiting for this one.
    pub depth: u32,
    /// A task or an agent can be put to sleep until a call has its result, and a script cannot.
    pub can_wait: bool,
    /// The `onCrash` of the current task. The runs that are started from here inherit it.
    pub on_crash: OnCrash,
    /// What the work here has used of its limits. Nested scripts share it.
    pub usage: Arc<ScriptUsage>,
    calls: AtomicU32,
}

impl<'a> Scope<'a> {
    pub fn new(
        runner: &'a Runner,
        attempt: &'a Attempt,
        kind: ScopeKind,
        lineage: Lineage,
        step: String,
    ) -> Self {
        Self {
            runner,
            attempt,
            kind,
            lineage,
            step,
            depth: 0,
            can_wait: false,
            on_crash: OnCrash::Resume,
            usage: Arc::default(),
            calls: AtomicU32::new(0),
        }
    }

    pub fn able_to_wait(self) -> Self {
        Self { can_wait: true, ..self }
    }

    pub fn with_on_crash(self, on_crash: OnCrash) -> Self {
        Self { on_crash, ..self }
    }

    /// The scope of the next call that is made from here.
    pub fn next_call(&self) -> Self {
        let step = format!("{}.{}", self.step, self.calls.fetch_add(1, Ordering::Relaxed));
        Self {
            depth: self.depth + 1,
            on_crash: self.on_crash,
            usage: self.usage.clone(),
            ..Self::new(self.runner, self.attempt, self.kind, self.lineage.clone(), step)
        }
    }

    /// Any of the project's secrets. From now on it is masked.
    pub async fn secret(&self, name: &SecretName) -> WorkResult<Secret> {
        let attempt = self.attempt;
        let secret = attempt.engine.secrets.get(&attempt.run.project, name).await?;
        let secret = secret.ok_or_else(|| {
            Failure::technical(format!(
                "the secret {name} has no value; set it with `oncue secret set {name}`"
            ))
        })?;
        attempt.conceal(expose(&secret));
        Ok(secret)
    }

    /// A secret that oncue.yaml lets scripts and steps read.
    pub async fn listed_secret(&self, name: &str) -> WorkResult<Secret> {
        let secrets = &self.attempt.project.config.secrets;
        let Some(listed) = secrets.iter().find(|listed| &***listed == name) else {
            return Err(Failure::business(format!("`{name}` is not listed under `secrets` in oncue.yaml")));
        };
        self.secret(listed).await
    }
}
