//! The hosts that a project lets its runs reach.

use std::fmt;
use std::str::FromStr;

use url::{Host, Url};

use crate::parse::reader::Node;

/// `slack.com`, `*.github.com` or `127.0.0.1:8080`. Without a port it allows the scheme's own.
#[derive(Clone, Debug, PartialEq)]
pub struct HostPattern {
    /// Subdomains match, and the host itself does not.
    wildcard: bool,
    host: Host,
    port: Option<u16>,
}

impl FromStr for HostPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let invalid = || format!("`{text}` is not a host");
        let wildcard = text.starts_with("*.");
        let rest = text.strip_prefix("*.").unwrap_or(text);
        // The colons of an IPv6 address are inside brackets, and start no port.
        let (host, port) = match rest.rsplit_once(':') {
            Some((host, port)) if !rest.ends_with(']') => (host, Some(port.parse().map_err(|_| invalid())?)),
            _ => (rest, None),
        };
        match Host::parse(host.trim_end_matches('.')).map_err(|_| invalid())? {
            Host::Domain(name) if name.contains('*') => Err(invalid()),
            Host::Ipv4(_) | Host::Ipv6(_) if wildcard => Err(invalid()),
            host => Ok(Self { wildcard, host, port }),
        }
    }
}

impl HostPattern {
    pub fn read(node: Node) -> Option<Self> {
        node.parsed(str::parse, "Write it like slack.com, *.github.com or 127.0.0.1:8080")
    }

    pub fn matches(&self, url: &Url) -> bool {
        let port_matches = match self.port {
            Some(port) => url.port_or_known_default() == Some(port),
            None => url.port().is_none(),
        };
        let name = url.host_str().unwrap_or_default().trim_end_matches('.');
        let host_matches = match name.strip_suffix(&self.host.to_string()) {
            Some(subdomain) if self.wildcard => subdomain.ends_with('.'),
            Some(subdomain) => subdomain.is_empty(),
            None => false,
        };
        port_matches && host_matches
    }

    /// Only a host that is named exactly may be a private one.
    pub fn is_exact(&self) -> bool {
        !self.wildcard
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", if self.wildcard { "*." } else { "" }, self.host)?;
        if let Some(port) = self.port {
            write!(f, ":{port}")?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_matches_its_host_and_no_lookalike() {
        for (pattern, url, matches) in [
            ("slack.com", "https://SLACK.com./api", true),
            ("slack.com", "https://slack.com:8443/", false),
            ("slack.com", "https://notslack.com/", false),
            ("slack.com", "https://slack.com@example.com/", false),
            ("slack.com:443", "https://slack.com/", true),
            ("*.github.com", "https://a.b.github.com/", true),
            ("*.github.com", "https://github.com/", false),
            ("*.github.com", "https://evilgithub.com/", false),
            ("127.0.0.1:8080", "http://127.0.0.1:8080/", true),
            ("127.0.0.1:8080", "http://127.0.0.1:8081/", false),
            ("[::1]", "http://[::1]/", true),
        ] {
            assert_eq!(
                pattern.parse::<HostPattern>().unwrap().matches(&url.parse().unwrap()),
                matches,
                "{pattern} {url}"
            );
        }
        for text in ["*", "https://slack.com", "slack.com/api", "*.127.0.0.1"] {
            assert!(text.parse::<HostPattern>().is_err(), "{text}");
        }
    }
}
