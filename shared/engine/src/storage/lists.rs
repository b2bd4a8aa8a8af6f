//! The lists in which records are found other than by their key. A list may lag behind the records.

use futures_util::future::try_join_all;
use oncue_model::values::name::Name;

use super::keys::project_of;
use super::{Record, Saved, Storage};
use crate::ports::{Key, ListQuery, Listing, Page};
use crate::{Error, Result, hex_digest};

oncue_model::words! {
    /// Each project has one of each. A record stands in at most one.
    pub(crate) enum List {
        Runs = "runs",
        /// The open questions.
        Inbox = "inbox",
        /// The key queues and throttles at which runs wait, which a changed flow rule may concern.
        Waiting = "waiting",
        /// The records that nothing else leads to, so that they can be deleted with their project.
        Belongings = "belongings",
    }
}

impl List {
    pub fn name(self, project: &str) -> String {
        format!("{self}/{project}")
    }

    /// The entry for the record at `key`, in a list whose order does not matter.
    pub fn unordered_entry(self, key: &Key) -> Listing {
        let position = hex_digest(&[&key.partition, &key.sort]);
        Listing { list: self.name(project_of(key)), position, labels: "-".into() }
    }

    /// For a page of the whole list.
    pub fn query(self, project: &Name, limit: usize) -> ListQuery {
        ListQuery {
            list: self.name(project),
            from: " ".into(),
            before: "~".into(),
            labels: Vec::new(),
            only_due: false,
            limit,
        }
    }
}

/// Checks a cursor from outside, which is a position in a list.
pub fn checked_cursor(cursor: &str) -> Result<String> {
    let is_position = (1..=128).contains(&cursor.len())
        && cursor.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
    if !is_position {
        return Err(Error::Invalid("the cursor is not one that this route gave".into()));
    }
    Ok(cursor.to_owned())
}

impl Storage {
    /// Highest position first.
    pub async fn list<T: Record>(&self, query: &ListQuery) -> Result<Page<Saved<T>>> {
        let Page { items, next } = self.store.list(query).await?;
        Ok(Page { items: items.into_iter().map(Saved::decode).collect::<Result<_>>()?, next })
    }

    /// Does `work` for the key of each record in the list.
    pub async fn for_each_listed<F: Future<Output = Result<()>>>(
        &self,
        list: List,
        project: &Name,
        work: impl Fn(Key) -> F,
    ) -> Result<()> {
        let mut query = list.query(project, 100);
        loop {
            let page = self.store.list(&query).await?;
            try_join_all(page.items.into_iter().map(|item| work(item.key))).await?;
            let Some(next) = page.next else { return Ok(()) };
            query.before = next;
        }
    }
}
