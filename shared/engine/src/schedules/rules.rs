//! The rules that wake a project's schedules: which there should be, and making it so.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use oncue_model::project::Project;
use oncue_model::values::name::Name;
use oncue_model::{Json, Time};

use super::ScheduleRef;
use crate::Result;
use crate::messages::Subject;
use crate::ports::{Clock, Rule, Rules};

const AT_ONCE: usize = 8;

/// What the rules of one schedule should be.
pub struct Wakeups<'a> {
    pub schedule: &'a Name,
    pub expressions: Vec<String>,
    pub subject: Subject,
}

pub fn wakeups(project: &Project, now: Time) -> impl Iterator<Item = Wakeups<'_>> {
    project.schedules.iter().map(move |(name, schedule)| {
        let timetable = schedule.timetable().filter(|_| schedule.trigger.enabled);
        let subject = Subject::Schedule {
            schedule: ScheduleRef { project: project.name().clone(), name: name.clone() },
            tick: None,
        };
        Wakeups {
            schedule: name,
            expressions: timetable.map(|timetable| timetable.wakeups(now)).unwrap_or_default(),
            subject,
        }
    })
}

#[derive(Debug, Default)]
pub struct Plan {
    pub create: Vec<Rule>,
    pub update: Vec<Rule>,
    pub keep: Vec<Rule>,
    pub delete: Vec<Rule>,
    /// There is no room for their rules, so the sweep is their clock.
    pub past_quota: Vec<Name>,
}

pub struct ScheduleRules {
    /// A host that keeps time itself has none.
    pub(crate) port: Option<Arc<dyn Rules>>,
    pub(crate) clock: Arc<dyn Clock>,
}

impl ScheduleRules {
    /// `None` if there is no such rule.
    pub async fn is_enabled(&self, rule: &str) -> Result<Option<bool>> {
        let Some(rules) = &self.port else { return Ok(None) };
        rules.is_enabled(rule).await
    }

    /// Without a project, every rule of `name` is to go.
    pub async fn plan(&self, name: &Name, project: Option<&Project>) -> Result<Plan> {
        let Some(rules) = &self.port else { return Ok(Plan::default()) };
        let mut plan = Plan::default();
        let mut owned = BTreeMap::<Name, Vec<Rule>>::new();
        for rule in rules.owned(name).await? {
            owned.entry(rule.schedule.clone()).or_default().push(rule);
        }
        let wanted: Vec<_> =
            project.into_iter().flat_map(|project| wakeups(project, self.clock.now())).collect();
        let orphaned =
            owned.extract_if(.., |schedule, _| wanted.iter().all(|wanted| wanted.schedule != schedule));
        plan.delete.extend(orphaned.flat_map(|(_, rules)| rules));
        let mut room = rules.room().await? + plan.delete.len();
        for Wakeups { schedule, expressions, subject } in wanted {
            let mut existing = owned.remove(schedule).unwrap_or_default();
            if existing.is_empty() && expressions.len() > room {
                plan.past_quota.push(schedule.clone());
                continue;
            }
            let message = Json::object([("ownRule", subject)]).to_string();
            for (number, expression) in expressions.into_iter().enumerate() {
                let name = rules.name(name, schedule, number);
                let before = existing.extract_if(.., |rule| rule.name == name).next();
                let enabled = before.as_ref().is_none_or(|before| before.enabled);
                let rule =
                    Rule { name, schedule: schedule.clone(), expression, message: message.clone(), enabled };
                match before {
                    Some(before) if before == rule => plan.keep.push(rule),
                    Some(_) => plan.update.push(rule),
                    None => {
                        room = room.saturating_sub(1);
                        plan.create.push(rule);
                    }
                }
            }
            // A disabled rule is an operator's pause, and stays for as long as its schedule does.
            plan.keep.extend(existing.extract_if(.., |rule| !rule.enabled));
            plan.delete.extend(existing);
        }
        Ok(plan)
    }

    /// Carries out the plan, and gives the names of each schedule's rules. Each step stands alone,
    /// so an interrupted run is finished by the next.
    pub(crate) async fn reconcile(
        &self,
        name: &Name,
        project: Option<&Project>,
    ) -> Result<BTreeMap<Name, Vec<String>>> {
        let Some(rules) = self.port.as_deref() else { return Ok(BTreeMap::new()) };
        let plan = self.plan(name, project).await?;
        let updated = put_all(rules, name, plan.update).await?;
        let deletions: Vec<_> = plan.delete.iter().map(|rule| rules.delete(&rule.name)).collect();
        stream::iter(deletions).buffer_unordered(AT_ONCE).try_collect::<()>().await?;
        let created = put_all(rules, name, plan.create).await?;
        let mut names = BTreeMap::<_, Vec<_>>::new();
        for rule in [plan.keep, updated, created].into_iter().flatten() {
            names.entry(rule.schedule).or_default().push(rule.name);
        }
        for names in names.values_mut() {
            names.sort();
        }
        Ok(names)
    }
}

/// Gives those for which there was room.
async fn put_all(rules: &dyn Rules, project: &Name, wanted: Vec<Rule>) -> Result<Vec<Rule>> {
    let puts: Vec<_> = wanted
        .into_iter()
        .map(|rule| async move { Ok(rules.put(project, &rule).await?.then_some(rule)) })
        .collect();
    let put: Result<Vec<_>> = stream::iter(puts).buffer_unordered(AT_ONCE).try_collect().await;
    Ok(put?.into_iter().flatten().collect())
}
