//! `oncue refusals`.

use anyhow::Result;
use clap::Args;
use serde_json::{Value, json};

use super::{DONE, Exit};
use crate::client::Client;
use crate::destination::Destination;
use crate::print::{Out, plain, table_with_header};

#[derive(Args)]
pub struct Refusals {
    /// An event's name, or another webhook's as `oncue check` shows it
    webhook: String,
    #[command(flatten)]
    destination: Destination,
}

/// Newest first.
pub async fn latest(client: &Client, webhook: &str) -> Result<Vec<Value>> {
    let reply = client.get(&format!("/triggers/{webhook}/refusals"), &[]).await?;
    Ok(reply["refusals"].as_array().cloned().unwrap_or_default())
}

impl Refusals {
    pub async fn run(self, out: Out) -> Exit {
        let refusals = latest(&self.destination.client().await?, &self.webhook).await?;
        out.show(&json!({"refusals": refusals}), || {
            if refusals.is_empty() {
                return "Nothing was refused or filtered lately.".into();
            }
            let fields = ["at", "status", "delivery", "unrecorded", "reason"];
            let rows = refusals.iter().map(|refusal| Vec::from(fields.map(|field| plain(&refusal[field]))));
            table_with_header(&["AT", "STATUS", "DELIVERY", "UNRECORDED BEFORE", "REASON"], rows)
        });
        DONE
    }
}
