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
    /// Its headers may also have the second of these in place of the first at their start.
    pub alias: Option<(&'static str, &'static str)>,
    pub prefix: &'a str,
    /// Between the items of a header that holds several. Any one signature will do.
    pub separator: Option<char>,
    pub algorithm: Algorithm,
    pub encoding: Encoding,
    pub signed: Signed,
    pub stamp: Stamp,
    /// After an optional `whsec_`.
    pub key_in_base64: bool,
}

/// What stands before the body in the text that is signed.
#[derive(Clone, Copy)]
pub enum Signed {
    Body,
    /// The timestamp, between these two.
    Stamped(&'static str, &'static str),
    /// This header and the timestamp, each followed by a dot.
    IdAndStamp(&'static str),
}

/// Where the time of signing is.
#[derive(Clone, Copy)]
pub enum Stamp {
    None,
    Header(&'static str),
    /// The item of the signature's header that starts with this.
    Item(&'static str),
    MillisInBody(&'static str),
}

pub fn check_time(millis: Option<i64>, now: Time) -> Result<(), String> {
    let signed = Time::from_millis(millis.ok_or("the timestamp is not a number")?);
    match (now.since(signed), signed.since(now)) {
        (age, _) if age > TOLERANCE => {
            Err(format!("the signature is right, but {} seconds old, and 300 are allowed", age.as_secs()))
        }
        (_, lead) if lead > TOLERANCE => Err(format!(
            "the signature is right, but dated {} seconds ahead, and 300 are allowed",
            lead.as_secs()
        )),
        _ => Ok(()),
    }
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
            || self.alias.and_then(|(usual, other)| delivery.header(&name.replacen(usual, other, 1)));
        delivery.header(name).or_else(aliased).ok_or_else(|| format!("the header {name} is missing"))
    }

    pub fn is_present(&self, delivery: &Delivery) -> bool {
        self.read(delivery, self.header).is_ok()
    }

    fn compute(&self, delivery: &Delivery, secret: &str, stamp: &str) -> Result<Vec<u8>, String> {
        let before = match self.signed {
            Signed::Body => String::new(),
            Signed::Stamped(first, last) => format!("{first}{stamp}{last}"),
            Signed::IdAndStamp(id) => format!("{}.{stamp}.", self.read(delivery, id)?),
        };
        let key = match self.key_in_base64 {
            true => Encoding::Base64
                .decode(secret.trim().trim_start_matches("whsec_"))
                .ok()
                .filter(|key| !key.is_empty())
                .ok_or("the event's secret is not `whsec_` and base64")?,
            false => secret.as_bytes().to_vec(),
        };
        Ok(self.algorithm.hmac(&key, &[before.as_bytes(), &delivery.body]))
    }

    pub fn verify(&self, delivery: &Delivery, secret: &str, now: Time) -> Result<(), String> {
        let header = self.read(delivery, self.header)?;
        let items = |prefix: &str| -> Vec<&str> {
            let items = header.split(|c| Some(c) == self.separator).map(str::trim);
            items
                .filter_map(|item| {
                    item.split_at_checked(prefix.len())
                        .filter(|(start, _)| start.eq_ignore_ascii_case(prefix))
                        .map(|(_, rest)| rest)
                })
                .collect()
        };
        let stamp = match self.stamp {
            Stamp::Header(name) => Some(self.read(delivery, name)?),
            Stamp::Item(prefix) => Some(
                (*items(prefix).first().ok_or_else(|| format!("{} has no `{prefix}`", self.header))?).into(),
            ),
            Stamp::None | Stamp::MillisInBody(_) => None,
        };
        let given: Vec<_> =
            items(self.prefix).into_iter().filter_map(|text| self.encoding.decode(text).ok()).collect();
        if given.is_empty() {
            return Err(format!(
                "{} does not hold `{}` and a signature in {}",
                self.header, self.prefix, self.encoding
            ));
        }
        let expected = self.compute(delivery, secret, stamp.as_deref().unwrap_or_default())?;
        if !given.iter().any(|given| bool::from(given.ct_eq(&expected))) {
            return Err(mismatch(delivery));
        }
        match (self.stamp, stamp) {
            (Stamp::MillisInBody(field), _) => {
                let body = serde_json::from_slice::<&RawValue>(&delivery.body).ok();
                check_time(body.and_then(|body| json::at(body, &[field])?.get().parse().ok()), now)
            }
            (_, Some(seconds)) => check_time(millis(&seconds), now),
            (_, None) => Ok(()),
        }
    }

    pub fn sign(&self, delivery: &mut Delivery, secret: &str, now: Time) -> Result<(), String> {
        let (seconds, mut before) = ((now.millis() / 1000).to_string(), String::new());
        match self.stamp {
            Stamp::None => {}
            Stamp::Header(name) => delivery.default_header(name, &seconds),
            Stamp::Item(prefix) => before = format!("{prefix}{seconds}{}", self.separator.unwrap_or(',')),
            Stamp::MillisInBody(field) => {
                let (body, stamp) =
                    (Json::parse(&delivery.body).map_err(|error| error.to_string())?, Json::of(&now));
                let others =
                    json::members(body.raw()).into_iter().flatten().filter(|(name, _)| name != field);
                delivery.body = Json::object(others.chain([(field.into(), stamp.raw())])).to_string().into();
            }
        }
        let signature = self.encoding.encode(&self.compute(delivery, secret, &seconds)?);
        delivery.default_header(self.header, &format!("{before}{}{signature}", self.prefix));
        Ok(())
    }
}
