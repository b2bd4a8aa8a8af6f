//! `oncue logs`.

use clap::Args;
use oncue_model::limits;
use oncue_model::values::envelope::RunId;

use super::{DONE, Exit};
use crate::destination::Destination;
use crate::print::{Out, plain};
use crate::run_text::event_row;

#[derive(Args)]
pub struct Logs {
    id: RunId,
    /// Go on until the run ends
    #[arg(short, long)]
    follow: bool,
    #[command(flatten)]
    destination: Destination,
}

impl Logs {
    pub async fn run(self, out: Out) -> Exit {
        let client = self.destination.client().await?;
        let path = format!("/runs/{}", self.id);
        let mut after = None;
        let mut is_following = self.follow;
        loop {
            let wait = is_following.then(|| limits::WAIT_SECONDS.to_string());
            let page = client.get(&format!("{path}/events"), &[("after", after), ("wait", wait)]).await?;
            let events = page["events"].as_array().map_or(&[][..], Vec::as_slice);
            for event in events {
                out.line(event, || event_row(event).join("  ").trim().to_owned());
            }
            after = Some(plain(&page["cursor"]));
            if events.is_empty() {
                if !is_following {
                    return DONE;
                }
                // Once the run has ended, the loop goes on until its last events have been read.
                is_following = client.get(&path, &[]).await?["finishedAt"].is_null();
            }
        }
    }
}
