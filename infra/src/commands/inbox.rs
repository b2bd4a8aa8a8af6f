//! `oncue inbox`.

use clap::Args;
use oncue_model::values::envelope::RunId;
use serde_json::{Value, json};

use super::{DONE, Exit};
use crate::print::{Out, plain, program, table};
use crate::target::Target;

#[derive(Args)]
pub struct Inbox {
    /// The item to show or answer; without it, the open items are listed
    id: Option<RunId>,
    #[command(flatten)]
    answer: Answer,
    #[command(flatten)]
    target: Target,
}

#[derive(Args)]
#[group(id = "answer", multiple = false, requires = "id")]
struct Answer {
    #[arg(long)]
    approve: bool,
    #[arg(long)]
    reject: bool,
    /// One of a decision's options
    #[arg(long)]
    choice: Option<String>,
    /// Feedback
    #[arg(long)]
    text: Option<String>,
}

impl Inbox {
    pub async fn run(self, out: Out) -> Exit {
        let (client, Answer { approve, reject, choice, text }) = (self.target.client().await?, self.answer);
        if let Some(id) = self.id.filter(|_| approve || reject || choice.is_some() || text.is_some()) {
            let answer =
                json!({"approved": (approve || reject).then_some(approve), "choice": choice, "text": text});
            let item = client.post(&format!("/inbox/{id}/answer"), &answer).await?;
            out.show(&item, || format!("Answered. Run {} goes on.", plain(&item["runId"])));
            return DONE;
        }
        let (items, _) = client.pages("/inbox", "items", &[], usize::MAX).await?;
        if let Some(id) = self.id {
            let item = items.iter().find(|item| item["id"] == id.to_string());
            let item = item.ok_or_else(|| anyhow::anyhow!("no open item has the id {id}"))?;
            let fields = item.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
            out.show(item, || table(fields.map(|(name, value)| vec![name.clone(), plain(value)])));
            return DONE;
        }
        out.show(&json!({"items": items}), || {
            let header = ["ID", "KIND", "ASSIGNED TO", "TITLE", "OPTIONS"].map(String::from).into();
            let row = |item: &Value| {
                let options: Vec<_> = item["options"].as_array().into_iter().flatten().map(plain).collect();
                ["id", "kind", "assignedTo", "title"]
                    .iter()
                    .map(|field| plain(&item[field]))
                    .chain([options.join(", ")])
                    .collect()
            };
            let rows = table([header].into_iter().chain(items.iter().map(row)));
            let how = format!(
                "Read one with `{0} inbox ID`. Answer with: {0} inbox ID --approve | --reject | --choice OPTION | --text TEXT",
                program()
            );
            if items.is_empty() { "The inbox is empty.".into() } else { format!("{rows}\n\n{how}") }
        });
        DONE
    }
}
