//! Waiting while the system has no open file to spare.

use std::fmt::Display;
use std::sync::OnceLock;
use std::time::Duration;

use oncue_script::is_shortage;

use crate::failure::{Failure, WorkResult};
use crate::scope::Scope;

const PAUSE: Duration = Duration::from_millis(100);
/// A shortage may be over by the time that [`client`] probes for it, so a few failures are tried again
/// anyway.
const TRIES_WITHOUT_A_SHORTAGE: usize = 3;

pub async fn wait(scope: &Scope<'_>) {
    scope.usage.uncharged(tokio::time::sleep(PAUSE)).await
}

pub fn is_cause_of(error: &(dyn std::error::Error + 'static)) -> bool {
    std::iter::successors(Some(error), |error| error.source())
        .any(|cause| cause.downcast_ref().is_some_and(is_shortage))
}

/// The client in `cell`, built if need be. A failure is not kept.
///
/// Building one reads the system's certificates. Its error does not tell whether that failed for lack of
/// open files, so this probes for a shortage itself.
pub async fn client<'a, T, E: Display>(
    scope: &Scope<'_>,
    cell: &'a OnceLock<T>,
    build: impl Fn() -> Result<T, E>,
) -> WorkResult<&'a T> {
    let mut tries = 0;
    loop {
        if let Some(client) = cell.get() {
            return Ok(client);
        }
        match build() {
            Ok(client) => return Ok(cell.get_or_init(|| client)),
            // A pipe takes two open files, as does reading the certificates in a folder.
            Err(_) if std::io::pipe().is_err() => {}
            Err(error) if tries == TRIES_WITHOUT_A_SHORTAGE => return Err(Failure::technical(error)),
            Err(_) => tries += 1,
        }
        wait(scope).await;
    }
}
