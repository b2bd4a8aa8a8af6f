//! `oncue logs`.

use clap::Args;
use oncue_model::limits;
use oncue_model::values::envelope::RunId;

use super::runs::event_line;
use super::{DONE, Exit};
use crate::print::{Out, plain};
use crate::target::Target;

#[derive(Args)]
pub struct Logs {
    id: RunId,
    /// Go on until the run ends
    #[arg(short, long)]
    follow: bool,
    #[command(flatten)]
    target: Target,
}

impl Logs {
    pub async fn run(self, out: Out) -> Exit {
        let (client, path, mut after, mut is_last) =
            (self.target.client().await?, format!("/runs/{}", self.id), None, !self.follow);
        loop {
            let wait = (!is_last).then(|| limits::WAIT_SECONDS.to_string());
            let page = client.get(&format!("{path}/events"), &[("after", after), ("wait", wait)]).await?;
            let events = page["events"].as_array().map_or(&[][..], Vec::as_slice);
            for event in events {
                out.line(event, || event_line(event).join("  ").trim().to_owned());
            }
            after = Some(plain(&page["cursor"]));
            if events.is_empty() && is_last {
                return DONE;
            } else if events.is_empty() {
                is_last = !client.get(&path, &[]).await?["finishedAt"].is_null();
            }
        }
    }
}
