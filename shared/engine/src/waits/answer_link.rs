//! The link by which whoever holds it may answer one inbox item, unless the item is assigned to someone.

use oncue_model::Time;
use oncue_model::project::Project;
use oncue_model::values::digest::{Algorithm, Encoding};
use oncue_model::values::envelope::{Invoker, InvokerKind};
use oncue_model::values::time::DAY;
use subtle::ConstantTimeEq;

use super::{Inbox, InboxItem, InboxView};
use crate::project::{LINK_MARK, Redactor};
use crate::{Error, Result};

const LIFE_DAYS: u32 = 7;

impl InboxItem {
    /// Each item has its own key, so no function needs a secret to make a link.
    fn signature(&self, expires: i64) -> String {
        let text = format!("{}/{}/{expires}", self.run.project, self.id);
        let digest = Algorithm::Sha256.hmac(self.link_key.as_bytes(), &[text.as_bytes()]);
        format!("{LINK_MARK}{}", Encoding::Hex.encode(&digest[..16]))
    }

    /// Who answers, if this is a link of the item's that still holds.
    pub fn holder_of_link(&self, expires: i64, signature: &str, now: Time) -> Result<Invoker> {
        if !bool::from(self.signature(expires).as_bytes().ct_eq(signature.as_bytes())) {
            Err(Error::Forbidden("this link is not valid; it may have been cut short".into()))
        } else if now.millis() / 1000 >= expires {
            Err(Error::Forbidden("this link has expired; the inbox has a new one".into()))
        } else {
            Ok(Invoker {
                id: "link".into(),
                kind: InvokerKind::Link,
                name: "link".into(),
                permissions: Vec::new(),
            })
        }
    }
}

impl Inbox {
    /// For those who may answer the item.
    pub fn view_with_link(&self, project: &Project, item: &InboxItem, redactor: &Redactor) -> InboxView {
        let expires = (self.storage.now() + DAY * LIFE_DAYS).millis() / 1000;
        let route =
            format!("/inbox/{}/link?expires={expires}&signature={}", item.id, item.signature(expires));
        InboxView {
            answer_url: item.resolution.is_none().then(|| self.projects.url(project, &route)),
            ..item.view(redactor)
        }
    }
}
