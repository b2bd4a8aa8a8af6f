//! `oncue inbox`.

use clap::Args;
use oncue_model::values::envelope::RunId;
use serde_json::{Value, json};

use super::{DONE, Exit};
use crate::destination::Destination;
use crate::print::{Out, plain, program, table, table_with_header};

#[derive(Args)]
pub struct Inbox {
    /// The item to show or answer; without it, the open items are listed
    id: Option<RunId>,
    #[command(flatten)]
    answer: Answer,
    #[command(flatten)]
    destination: Destination,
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
        let client = self.destination.client().await?;
        let Answer { approve, reject, choice, text } = self.answer;
        let has_answer = approve || reject || choice.is_some() || text.is_some();
        if has_answer && let Some(id) = self.id {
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
        out.show(&json!({"items": items}), || list(&items));
        DONE
    }
}

fn list(items: &[Value]) -> String {
    if items.is_empty() {
        return "The inbox is empty.".into();
    }
    let rows = items.iter().map(|item| {
        let options: Vec<_> = item["options"].as_array().into_iter().flatten().map(plain).collect();
        let mut row = Vec::from(["id", "kind", "assignedTo", "title"].map(|field| plain(&item[field])));
        row.push(options.join(", "));
        row
    });
    let rows = table_with_header(&["ID", "KIND", "ASSIGNED TO", "TITLE", "OPTIONS"], rows);
    let program = program();
    format!(
        "{rows}\n\nRead one with `{program} inbox ID`. \
         Answer with: {program} inbox ID --approve | --reject | --choice OPTION | --text TEXT"
    )
}
