//! An HMAC in a header, in all the shapes that providers give it.

use std::borrow::Cow;
use std::time::Duration;

use oncue_model::values::digest::{Algorithm, Encoding};
use oncue_model::{Json, Time, json};
use serde_json::value::RawValue;
use subtle::ConstantTimeEq;

use super::Delivery;

const TOLERANCE: Duration = Duration::from_secs(300);

#[derive(Clone, Copy)]
pub struct Signature<'a> {
    pub header: &'a str,
    pub alias: Option<Alias>,
    pub prefix: &'a str,
    /// Between the items of a header that holds several. Any one signature will do.
    pub separator: Option<char>,
    pub algorithm: Algorithm,
    pub encoding: Encoding,
    pub signed: Signed,
    pub timestamp: Timestamp,
    /// The secret is the key in base64, after an optional `whsec_`.
    pub key_in_base64: bool,
}

/// The names of the provider's headers may start with `other` in place of `usual`.
#[derive(Clone, Copy)]
pub struct Alias {
    pub usual: &'static str,
    pub other: &'static str,
}

/// What stands before the body in the text that is signed.
#[derive(Clone, Copy)]
pub enum Signed {
    Body,
    /// The timestamp, with this text around it.
    Timestamp {
        before: &'static str,
        after: &'static str,
    },
    /// This header and the timestamp, each followed by a dot.
    IdAndTimestamp(&'static str),
}

/// Where the time of signing is.
#[derive(Clone, Copy)]
pub enum Timestamp {
    None,
    Header(&'static str),
    /// The item of the signature's header that starts with this.
    Item(&'static str),
    MillisInBody(&'static str),
}

pub fn check_time(millis: Option<i64>, now: Time) -> Result<(), String> {
    let signed = Time::from_millis(millis.ok_or("the timestamp is not a number")?);
    let age = now.since(signed);
    if age > TOLERANCE {
        return Err(format!(
            "the signature is right, but {} seconds old, and 300 are allowed",
            age.as_secs()
        ));
    }
    let lead = signed.since(now);
    if lead > TOLERANCE {
        let seconds = lead.as_secs();
        return Err(format!(
            "the signature is right, but dated {seconds} seconds ahead, and 300 are allowed"
        ));
    }
    Ok(())
}

pub fn millis(seconds: &str) -> Option<i64> {
    seconds.trim().parse::<i64>().ok()?.checked_mul(1000)
}

pub fn mismatch(delivery: &Delivery) -> String {
    format!(
        "the signature does not match these {} bytes: the secret differs, or the body was changed on the way",
        delivery.body.len()
    )
}

impl Signature<'_> {
    fn read<'d>(&self, delivery: &'d Delivery, name: &str) -> Result<Cow<'d, str>, String> {
        let aliased =
            || self.alias.and_then(|alias| delivery.header(&name.replacen(alias.usual, alias.other, 1)));
        delivery.header(name).or_else(aliased).ok_or_else(|| format!("the header {name} is missing"))
    }

    pub fn is_present(&self, delivery: &Delivery) -> bool {
        self.read(delivery, self.header).is_ok()
    }

    fn key(&self, secret: &str) -> Result<Vec<u8>, String> {
        if !self.key_in_base64 {
            return Ok(secret.as_bytes().to_vec());
        }
        match Encoding::Base64.decode(secret.trim().trim_start_matches("whsec_")) {
            Ok(key) if !key.is_empty() => Ok(key),
            _ => Err("the event's secret is not `whsec_` and base64".to_owned()),
        }
    }

    fn compute(&self, delivery: &Delivery, secret: &str, timestamp: &str) -> Result<Vec<u8>, String> {
        let before_body = match self.signed {
            Signed::Body => String::new(),
            Signed::Timestamp { before, after } => format!("{before}{timestamp}{after}"),
            Signed::IdAndTimestamp(id) => format!("{}.{timestamp}.", self.read(delivery, id)?),
        };
        Ok(self.algorithm.hmac(&self.key(secret)?, &[before_body.as_bytes(), &delivery.body]))
    }

    /// What follows `prefix` in each of the header's items that start with it.
    fn items<'h>(&self, header: &'h str, prefix: &str) -> Vec<&'h str> {
        let mut found = Vec::new();
        for item in header.split(|c| Some(c) == self.separator) {
            if let Some((start, rest)) = item.trim().split_at_checked(prefix.len())
                && start.eq_ignore_ascii_case(prefix)
            {
                found.push(rest);
            }
        }
        found
    }

    pub fn verify(&self, delivery: &Delivery, secret: &str, now: Time) -> Result<(), String> {
        let header = self.read(delivery, self.header)?;
        let seconds = match self.timestamp {
            Timestamp::Header(name) => Some(self.read(delivery, name)?),
            Timestamp::Item(prefix) => {
                let item = self.items(&header, prefix).first().copied();
                Some(Cow::Borrowed(item.ok_or_else(|| format!("{} has no `{prefix}`", self.header))?))
            }
            Timestamp::None | Timestamp::MillisInBody(_) => None,
        };
        let encoded = self.items(&header, self.prefix);
        let given: Vec<_> = encoded.into_iter().filter_map(|text| self.encoding.decode(text).ok()).collect();
        if given.is_empty() {
            return Err(format!(
                "{} does not hold `{}` and a signature in {}",
                self.header, self.prefix, self.encoding
            ));
        }
        let expected = self.compute(delivery, secret, seconds.as_deref().unwrap_or_default())?;
        if !given.iter().any(|given| bool::from(given.ct_eq(&expected))) {
            return Err(mismatch(delivery));
        }
        if let Timestamp::MillisInBody(field) = self.timestamp {
            let body = serde_json::from_slice::<&RawValue>(&delivery.body).ok();
            return check_time(body.and_then(|body| json::at(body, &[field])?.get().parse().ok()), now);
        }
        if let Some(seconds) = &seconds {
            check_time(millis(seconds), now)?;
        }
        Ok(())
    }

    pub fn sign(&self, delivery: &mut Delivery, secret: &str, now: Time) -> Result<(), String> {
        let seconds = (now.millis() / 1000).to_string();
        let mut timestamp_item = String::new();
        match self.timestamp {
            Timestamp::None => {}
            Timestamp::Header(name) => delivery.default_header(name, &seconds),
            Timestamp::Item(prefix) => {
                timestamp_item = format!("{prefix}{seconds}{}", self.separator.unwrap_or(','));
            }
            Timestamp::MillisInBody(field) => {
                let body = Json::parse(&delivery.body).map_err(|error| error.to_string())?;
                let timestamp = Json::of(&now);
                let mut members = json::members(body.raw()).unwrap_or_default();
                members.retain(|(name, _)| name != field);
                members.push((field.into(), timestamp.raw()));
                delivery.body = Json::object(members).to_string().into();
            }
        }
        let signature = self.encoding.encode(&self.compute(delivery, secret, &seconds)?);
        delivery.default_header(self.header, &format!("{timestamp_item}{}{signature}", self.prefix));
        Ok(())
    }
}
