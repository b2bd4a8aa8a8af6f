//! `oncue serve --watch`.

use std::sync::Arc;
use std::time::Duration;

use oncue_engine::{Deadline, Engine};
use oncue_script::Sandbox;

use crate::folder;
use crate::print::{error_text, escape_controls};

const INTERVAL: Duration = Duration::from_millis(300);

fn is_code(path: &std::path::Path) -> bool {
    path.extension().is_some_and(|ending| {
        ["yaml", "yml", "js", "cjs", "json"].iter().any(|own| ending.eq_ignore_ascii_case(own))
    })
}

/// Publishes the folder after each change. While it is not valid, the last good revision serves.
pub async fn follow(
    source: folder::Source,
    mut seen: folder::Stamps,
    engine: Arc<Engine>,
    sandbox: Arc<Sandbox>,
) {
    let mut last_changed = Vec::new();
    loop {
        tokio::time::sleep(INTERVAL).await;
        let walked = source.dir.clone();
        let Ok(now) = tokio::task::spawn_blocking(move || folder::stamps(&walked)).await else { return };
        if seen == now {
            continue;
        }
        let changed: Vec<_> = now.difference(&seen).map(|stamp| stamp.path.clone()).collect();
        seen = now;
        // If the same files change again, they may be this process's own log, as through `tee`. Printing a
        // message would then change them once more, without end.
        let may_be_an_echo =
            changed == last_changed && !changed.is_empty() && !changed.iter().any(|path| is_code(path));
        last_changed = changed;
        let publish = async {
            let project = engine.publisher.publish(&source.load_valid(&sandbox).await?).await?;
            engine.reconciler.reconcile(project.name(), &Deadline::default()).await?;
            anyhow::Ok(project)
        };
        match publish.await {
            _ if may_be_an_echo => {}
            Ok(project) => eprintln!("Now serving revision {} of `{}`.", project.revision, project.name()),
            Err(error) => {
                eprintln!("{}\nThe last valid revision stays live.", escape_controls(&error_text(&error)))
            }
        }
    }
}
