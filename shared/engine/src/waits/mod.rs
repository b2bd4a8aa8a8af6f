//! What a sleeping run can wait for from outside: a person's answer, or a delivery with its correlation key.

mod answer_link;
mod inbox;
mod inbox_item;
mod signals;

pub use self::inbox::Inbox;
pub use self::inbox_item::{Answer, InboxItem, InboxView, Resolution};
pub use self::signals::{Awaited, Received, Signal, Signals};
