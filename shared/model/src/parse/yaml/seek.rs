//! Finds the place of a value, by reading the text again and failing there.

use std::cell::Cell;
use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

use crate::parse::problem::Step;

/// Fails at `path`, and nowhere else.
#[derive(Clone, Copy)]
pub struct Seek<'a> {
    pub path: &'a [Step],
    /// How many occurrences of the path's last key to pass over, to find a repeated key.
    pub skip: usize,
}

impl<'de> DeserializeSeed<'de> for Seek<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        // A scalar is not expected, which fails at the nearest place to the one sought.
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Seek<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the place")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        let Some((Step::Index(index), path)) = self.path.split_first() else {
            return Err(de::Error::custom("here"));
        };
        for _ in 0..*index {
            list.next_element::<IgnoredAny>()?;
        }
        list.next_element_seed(Seek { path, ..self })?;
        while list.next_element::<IgnoredAny>()?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let Some((Step::Field(name), path)) = self.path.split_first() else {
            return Err(de::Error::custom("here"));
        };
        // Only the path's last key is a place to fail at. The keys before it are followed.
        let skip = Cell::new(if path.is_empty() { self.skip } else { usize::MAX });
        while let Some(matches) = map.next_key_seed(SeekKey { name, skip: &skip })? {
            if matches && !path.is_empty() {
                map.next_value_seed(Seek { path, ..self })?;
            } else {
                map.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }
}

/// Tells whether a key is `name`, and fails on it once `skip` of them have passed.
struct SeekKey<'a> {
    name: &'a str,
    skip: &'a Cell<usize>,
}

impl<'de> DeserializeSeed<'de> for SeekKey<'_> {
    type Value = bool;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<bool, D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl Visitor<'_> for SeekKey<'_> {
    type Value = bool;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_str<E: de::Error>(self, key: &str) -> Result<bool, E> {
        if key == self.name {
            let left = self.skip.get().checked_sub(1).ok_or_else(|| E::custom("here"))?;
            self.skip.set(left);
        }
        Ok(key == self.name)
    }
}
