//! Which addresses are on the public internet. Nothing here touches the network.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use url::Host;

/// The blocks that IANA keeps from the public internet, and multicast, as address and prefix length.
const RESERVED_V4: [([u8; 4], u32); 14] = [
    ([0, 0, 0, 0], 8),
    ([10, 0, 0, 0], 8),
    ([100, 64, 0, 0], 10),
    ([127, 0, 0, 0], 8),
    ([169, 254, 0, 0], 16),
    ([172, 16, 0, 0], 12),
    ([192, 0, 0, 0], 24),
    ([192, 0, 2, 0], 24),
    ([192, 88, 99, 0], 24),
    ([192, 168, 0, 0], 16),
    ([198, 18, 0, 0], 15),
    ([198, 51, 100, 0], 24),
    ([203, 0, 113, 0], 24),
    ([224, 0, 0, 0], 3),
];

const PRIVATE_DOMAINS: [&str; 5] = ["localhost", "local", "internal", "lan", "home.arpa"];

/// Whether a host can be public. A name must still be resolved, and its addresses checked.
pub fn may_be_public(host: &Host<&str>) -> bool {
    match host {
        Host::Ipv4(address) => is_public_v4(*address),
        Host::Ipv6(address) => is_public_v6(*address),
        Host::Domain(name) => {
            let name = name.trim_end_matches('.');
            let is_under = |domain| {
                name.strip_suffix(domain).is_some_and(|it: &str| it.is_empty() || it.ends_with('.'))
            };
            name.contains('.') && !PRIVATE_DOMAINS.into_iter().any(is_under)
        }
    }
}

pub fn is_public(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => is_public_v4(address),
        IpAddr::V6(address) => is_public_v6(address),
    }
}

fn is_public_v4(address: Ipv4Addr) -> bool {
    !RESERVED_V4.into_iter().any(|(block, length)| {
        (address.to_bits() ^ u32::from_be_bytes(block)) >> (u32::BITS - length) == 0
    })
}

fn is_public_v6(address: Ipv6Addr) -> bool {
    match address.segments() {
        // Mapped, NAT64 and 6to4 addresses each stand for an IPv4 one.
        [0, 0, 0, 0, 0, 0xffff, high, low]
        | [0x64, 0xff9b, 0, 0, 0, 0, high, low]
        | [0x2002, high, low, ..] => is_public_v4((u32::from(high) << 16 | u32::from(low)).into()),
        // Teredo with the other protocol blocks, and the blocks for documentation.
        [0x2001, 0..=0x1ff | 0xdb8, ..] | [0x3fff, 0..=0xfff, ..] => false,
        [first, ..] => (0x2000..0x4000).contains(&first),
    }
}

#[cfg(test)]
mod tests {
    use url::Url;

    use super::*;

    fn passes(host: &str) -> bool {
        may_be_public(&Url::parse(&format!("http://{host}/")).unwrap().host().unwrap())
    }

    #[test]
    fn a_private_host_is_known_in_every_spelling() {
        let hosts = "127.0.0.1 127.1 2130706433 0x7f.0.0.1 0177.0.0.1 127。0。0。1 0 0.0.0.0 \
            10.1.2.3 172.16.0.0 172.31.255.255 192.168.1.1 169.254.0.1 100.64.0.0 100.127.255.255 \
            198.19.0.1 224.0.0.1 255.255.255.255 example.com@10.0.0.1 \
            [::] [::1] [::ffff:127.0.0.1] [::127.0.0.1] [64:ff9b::10.0.0.1] [64:ff9b:1::1] \
            [2002:c0a8:101::] [2001::1] [2001:db8::1] [fc00::1] [fd12::1] [fe80::1] [ff02::1] \
            localhost LOCALHOST. app.localhost intranet printer.local db.corp.internal home.arpa";
        for host in hosts.split_whitespace() {
            assert!(!passes(host), "{host}");
        }
    }

    #[test]
    fn the_neighbours_of_private_blocks_are_public() {
        let hosts = "9.255.255.255 11.0.0.0 172.15.255.255 172.32.0.0 100.63.255.255 100.128.0.0 \
            126.255.255.255 128.0.0.0 169.253.255.255 192.169.0.0 223.255.255.255 \
            [2001:200::1] [2a00::1] [::ffff:11.0.0.1] [64:ff9b::11.0.0.1] [2002:b00:1::] \
            example.com example.com. localhost.example.com example.milan";
        for host in hosts.split_whitespace() {
            assert!(passes(host), "{host}");
        }
    }

    #[test]
    fn the_rules_cover_what_the_standard_library_calls_private() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..100_000 {
            let address = Ipv4Addr::from(random.u32(..));
            let is_special = address.is_private()
                || address.is_loopback()
                || address.is_link_local()
                || address.is_multicast()
                || address.is_documentation();
            assert!(!(is_special && is_public(address.into())), "{address}");
            assert_eq!(is_public(address.to_ipv6_mapped().into()), is_public(address.into()));
        }
    }
}
