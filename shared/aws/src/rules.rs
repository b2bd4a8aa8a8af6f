//! Rules on EventBridge.

use std::sync::Arc;

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_sdk_eventbridge::Client;
use aws_sdk_eventbridge::error::ProvideErrorMetadata;
use aws_sdk_eventbridge::operation::describe_rule::DescribeRuleOutput;
use aws_sdk_eventbridge::types::{self, PutEventsRequestEntry, RuleState, Target};
use futures_util::{StreamExt, TryStreamExt, stream};
use oncue_engine::ports::{Rule, Rules};
use oncue_engine::{Error, Result, digest};
use oncue_model::Json;
use oncue_model::values::name::Name;

use crate::client::{Lazy, failed, lazy};

/// A bus takes 300 rules. The rest are left for the account's other users.
const RULES_ON_THE_BUS: usize = 250;
const TARGET: &str = "oncue";

pub struct EventBridgeRules {
    client: Lazy<Client>,
    stack: String,
    /// The function that rules wake.
    target_arn: String,
}

fn is_absent(error: &impl ProvideErrorMetadata) -> bool {
    error.code() == Some("ResourceNotFoundException")
}

impl EventBridgeRules {
    pub fn new(config: &Arc<SdkConfig>, stack: String, target_arn: String) -> Self {
        Self { client: lazy(config, Client::new), stack, target_arn }
    }

    fn prefix(&self, project: &Name) -> String {
        format!("oncue-{:08x}-", digest(&[&self.stack, project]) as u32)
    }

    /// A rule is ours only if its description starts with this. The schedule's name follows.
    fn description_prefix(&self, project: &Name) -> String {
        format!("Disable this rule to pause the oncue schedule {}/{project}/", self.stack)
    }

    async fn list(&self, prefix: Option<String>) -> Result<Vec<types::Rule>> {
        let mut rules = Vec::new();
        let mut token = None;
        loop {
            let request =
                self.client.list_rules().set_name_prefix(prefix.clone()).set_next_token(token).limit(100);
            let page = request.send().await.map_err(|error| failed("list rules", error))?;
            rules.extend(page.rules.unwrap_or_default());
            token = page.next_token;
            if token.is_none() {
                return Ok(rules);
            }
        }
    }

    async fn targets(&self, rule: &str) -> Result<Vec<Target>> {
        match self.client.list_targets_by_rule().rule(rule).send().await {
            Err(error) if is_absent(&error) => Ok(Vec::new()),
            reply => {
                Ok(reply.map_err(|error| failed("list a rule's targets", error))?.targets.unwrap_or_default())
            }
        }
    }

    /// The name may start with that of a bus, and a `/`.
    async fn describe(&self, name: &str) -> Result<Option<DescribeRuleOutput>> {
        let (bus, name) = match name.rsplit_once('/') {
            Some((bus, name)) => (Some(bus.to_owned()), name),
            None => (None, name),
        };
        match self.client.describe_rule().name(name).set_event_bus_name(bus).send().await {
            Err(error) if is_absent(&error) => Ok(None),
            reply => reply.map(Some).map_err(|error| failed(&format!("read the rule {name}"), error)),
        }
    }

    async fn with_message(&self, rule: types::Rule, schedule: Name) -> Result<Rule> {
        let name = rule.name.unwrap_or_default();
        let target = self
            .targets(&name)
            .await?
            .into_iter()
            .find(|target| target.id == TARGET && target.arn == self.target_arn);
        Ok(Rule {
            name,
            schedule,
            expression: rule.schedule_expression.unwrap_or_default(),
            message: target.and_then(|target| target.input).unwrap_or_default(),
            enabled: rule.state != Some(RuleState::Disabled),
        })
    }
}

#[async_trait]
impl Rules for EventBridgeRules {
    fn name(&self, project: &Name, schedule: &Name, number: usize) -> String {
        format!("{}{schedule:.36}-{:08x}-{number}", self.prefix(project), digest(&[schedule]) as u32)
    }

    async fn owned(&self, project: &Name) -> Result<Vec<Rule>> {
        let description_prefix = self.description_prefix(project);
        let ours = self.list(Some(self.prefix(project))).await?.into_iter().filter_map(|rule| {
            let schedule = rule.description.as_deref()?.strip_prefix(&description_prefix)?.parse().ok()?;
            Some(self.with_message(rule, schedule))
        });
        stream::iter(ours.collect::<Vec<_>>()).buffered(8).try_collect().await
    }

    async fn room(&self) -> Result<usize> {
        Ok(RULES_ON_THE_BUS.saturating_sub(self.list(None).await?.len()))
    }

    async fn put(&self, project: &Name, rule: &Rule) -> Result<bool> {
        let doing = format!("write the rule {}", rule.name);
        // PutRule resets whatever it is not told, so the state is always given.
        let request = self
            .client
            .put_rule()
            .name(&rule.name)
            .schedule_expression(&rule.expression)
            .description(self.description_prefix(project) + &rule.schedule)
            .state(if rule.enabled { RuleState::Enabled } else { RuleState::Disabled });
        match request.send().await {
            Err(error) if error.code() == Some("LimitExceededException") => return Ok(false),
            reply => reply.map_err(|error| failed(&doing, error))?,
        };
        let target = Target::builder().id(TARGET).arn(&self.target_arn).input(&rule.message).build();
        let request = self
            .client
            .put_targets()
            .rule(&rule.name)
            .targets(target.map_err(|error| failed(&doing, error))?);
        match request.send().await.map_err(|error| failed(&doing, error))?.failed_entries() {
            [] => Ok(true),
            [refused, ..] => {
                Err(Error::unavailable(&doing, refused.error_message().unwrap_or("its target was refused")))
            }
        }
    }

    async fn delete(&self, name: &str) -> Result<()> {
        let doing = format!("delete the rule {name}");
        let targets: Vec<_> = self.targets(name).await?.into_iter().map(|target| target.id).collect();
        if !targets.is_empty() {
            self.client
                .remove_targets()
                .rule(name)
                .set_ids(Some(targets))
                .send()
                .await
                .map_err(|error| failed(&doing, error))?;
        }
        match self.client.delete_rule().name(name).send().await {
            Err(error) if !is_absent(&error) => Err(failed(&doing, error)),
            _ => Ok(()),
        }
    }

    async fn is_enabled(&self, name: &str) -> Result<Option<bool>> {
        Ok(self.describe(name).await?.map(|rule| rule.state != Some(RuleState::Disabled)))
    }

    async fn publish(&self, names: &[String], detail: &Json) -> Result<()> {
        let entry = |name| {
            PutEventsRequestEntry::builder().source("oncue").detail_type(name).detail(detail.text()).build()
        };
        let request = self.client.put_events().set_entries(Some(names.iter().map(entry).collect()));
        let reply = request.send().await.map_err(|error| failed("publish an event", error))?;
        match reply.entries().iter().find_map(|entry| entry.error_code()) {
            Some(code) => Err(Error::unavailable("publish an event", code)),
            None => Ok(()),
        }
    }

    async fn matches(&self, name: &str, event: &Json) -> Result<bool> {
        let enabled = self.describe(name).await?.filter(|rule| rule.state != Some(RuleState::Disabled));
        let pattern = enabled.and_then(|rule| rule.event_pattern).unwrap_or_default();
        if pattern.is_empty() {
            return Ok(false);
        }
        let request = self.client.test_event_pattern().event_pattern(pattern).event(event.text());
        let doing = format!("try the pattern of the rule {name}");
        let reply = request.send().await.map_err(|error| failed(&doing, error))?;
        Ok(reply.result)
    }
}
