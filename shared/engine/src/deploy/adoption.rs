//! Moving run-time definitions out of a revision of format 1, which holds them among its documents.

use oncue_model::project::Project;
use oncue_model::values::folder::Folder;
use oncue_model::values::time::HOUR;
use oncue_model::{Json, Time, json};

use super::Publisher;
use crate::project::DefinitionMetadata;
use crate::storage::{RecordKey, ScheduleRef};
use crate::timing::GRACE;
use crate::{Error, Result, hex_digest};

impl DefinitionMetadata {
    /// An adopted definition stays marked as deleted for as long as another process may still be moving it
    /// out of its revision, and would bring it back.
    pub(super) fn deletion_kept_until(&self) -> Option<Time> {
        let is_adopted = self.generation.is_empty();
        (self.digest.is_none() && is_adopted).then(|| Time::from_millis(self.edition as i64) + HOUR)
    }
}

impl Publisher {
    /// Gives each a record of its own. It comes before the revision is replaced.
    pub(super) async fn adopt_definitions(&self, live: &Project) -> Result<()> {
        let project = live.name();
        for ((folder, name), path) in &live.definitions {
            let Some(document) = live.bundle.documents.get(path.as_str()) else { continue };
            let Some(author) = &document.author else { continue };
            let mut text = Json::parse(&document.bytes).map_err(Error::unreadable)?;
            let is_schedule = *folder == Folder::Schedules;
            // It will have no rule, so one that an operator has disabled cannot go on pausing it.
            let schedule = ScheduleRef { project: project.clone(), name: name.clone() };
            if is_schedule && self.schedules.is_paused_by_rule(&schedule).await? {
                text = with_member(&text, "enabled", Some(&Json::of(&false)));
            }
            self.summarise(project, *folder, live.events.get(name).filter(|_| *folder == Folder::Events))
                .await?;
            // Format 1 adds `createdBy` to the text that the run wrote, and the digest is of that text.
            let as_written = with_member(&text, "createdBy", None);
            let metadata = DefinitionMetadata {
                digest: Some(hex_digest(&[as_written.text()])),
                author: author.clone(),
                run_as: None,
                generation: String::new(),
                edition: 0,
                due: is_schedule.then(|| self.storage.now() + GRACE),
            };
            let key = RecordKey::Definition(project.clone(), *folder, name.clone()).into();
            let unless_adopted =
                |before: Option<&DefinitionMetadata>| Ok(before.is_none().then(|| metadata.clone()));
            let current = self.storage.get(&key).await?;
            self.storage
                .write_content(project, &key, current, &text.to_string().into(), unless_adopted)
                .await?;
        }
        Ok(())
    }
}

/// The object with its member `name` replaced or, without a `value`, removed.
fn with_member(object: &Json, name: &str, value: Option<&Json>) -> Json {
    let mut members = json::members(object.raw()).unwrap_or_default();
    members.retain(|(member, _)| member != name);
    members.extend(value.map(|value| (name.into(), value.raw())));
    Json::object(members)
}
