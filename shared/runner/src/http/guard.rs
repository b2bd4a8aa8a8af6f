//! Which hosts and addresses a request may reach.

use std::net::{IpAddr, Ipv4Addr};

use oncue_model::definitions::connection::Connection;
use oncue_model::definitions::host::HostPattern;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use url::{Position, Url};

use super::aws_signing;
use crate::failure::{Failure, WorkResult};

/// Which addresses a host's name may lead to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Route {
    /// The host is listed exactly, so it may be a private one.
    Anywhere,
    /// The host only matches a wildcard, so all its addresses must be public.
    Public,
}

/// The widest route that any of `patterns` allows. `None` if none of them matches.
fn widest_route(patterns: &[HostPattern], url: &Url) -> Option<Route> {
    if !matches!(url.scheme(), "http" | "https") {
        return None;
    }
    let mut route = None;
    for pattern in patterns.iter().filter(|pattern| pattern.matches(url)) {
        if pattern.is_exact() {
            return Some(Route::Anywhere);
        }
        route = Some(Route::Public);
    }
    route
}

pub fn route(allowed: &[HostPattern], url: &Url) -> WorkResult<Route> {
    widest_route(allowed, url).ok_or_else(|| {
        let host = &url[Position::BeforeHost..Position::AfterPort];
        Failure::forbidden(format!("`{}://{host}` is not among `allowHosts` in oncue.yaml", url.scheme()))
    })
}

/// `None` if the URL is not the connection's own host.
pub fn route_of(connection: &Connection, url: &Url) -> Option<Route> {
    match connection {
        Connection::Keyed { host, .. } => widest_route(std::slice::from_ref(host), url),
        // Inside a VPC, a service's own name leads to a private endpoint.
        Connection::Aws(role) => aws_signing::endpoint(role, url).map(|_| Route::Anywhere),
    }
}

pub fn is_public(address: IpAddr) -> bool {
    let v4 = |high: u16, low: u16| IpAddr::V4(Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low)));
    match address.to_canonical() {
        IpAddr::V4(address) => !matches!(
            address.octets(),
            [0 | 10 | 127 | 224.., ..]
                | [100, 64..128, ..]
                | [169, 254, ..]
                | [172, 16..32, ..]
                | [192, 168, ..]
                | [192, 0, 0, _]
                | [198, 18 | 19, ..]
        ),
        IpAddr::V6(address) => match address.segments() {
            // NAT64 and 6to4 carry an IPv4 address, and lead to it.
            [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => is_public(v4(high, low)),
            [0x2001, 0, ..] => false,
            [first, ..] => (0x2000..0x4000).contains(&first),
        },
    }
}

#[derive(Debug, thiserror::Error)]
#[error("its name leads to a private address; to allow that, list the exact host under `allowHosts`")]
pub struct NotPublic;

/// A resolver that refuses private addresses. The client connects to the very addresses that were checked,
/// so a name cannot be pointed elsewhere in between.
pub struct PublicOnly;

impl Resolve for PublicOnly {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            let addresses: Vec<_> = tokio::net::lookup_host((name.as_str(), 0)).await?.collect();
            if addresses.iter().all(|address| is_public(address.ip())) {
                Ok(Box::new(addresses.into_iter()) as Addrs)
            } else {
                Err(NotPublic.into())
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_public_addresses_are_public() {
        let private = "127.0.0.1 0.0.0.0 10.1.2.3 172.31.0.1 192.168.0.1 169.254.169.254 100.100.100.200 \
                       255.255.255.255 :: ::1 fe80::1 fd00:ec2::254 ff02::1 ::ffff:127.0.0.1 ::127.0.0.1 \
                       64:ff9b::a9fe:a9fe 2002:7f00:1::";
        let public = "8.8.8.8 172.32.0.1 100.128.0.1 2606:4700::1 64:ff9b::808:808";
        for address in private.split_whitespace() {
            assert!(!is_public(address.parse().unwrap()), "{address}");
        }
        for address in public.split_whitespace() {
            assert!(is_public(address.parse().unwrap()), "{address}");
        }
    }

    #[test]
    fn only_an_exact_host_may_be_private() {
        let allowed = ["*.example.com", "db.example.com"].map(|pattern| pattern.parse().unwrap());
        let route = |url: &str| route(&allowed, &url.parse().unwrap()).ok();
        assert_eq!(route("https://db.example.com/"), Some(Route::Anywhere));
        assert_eq!(route("https://other.example.com/"), Some(Route::Public));
        assert_eq!([route("ftp://db.example.com/"), route("http://2130706433/")], [None, None]);
    }

    #[tokio::test]
    async fn a_name_that_leads_to_this_machine_is_refused() {
        assert!(PublicOnly.resolve("localhost".parse().unwrap()).await.err().unwrap().is::<NotPublic>());
    }
}
