//! Packets in order and exactly once, over a channel that may drop or repeat its messages.
//!
//! Each side numbers its packets, and keeps them until the other says that it has them. A side
//! takes only the next number. If it sees a later one, it asks for all that is outstanding. So a
//! cell, a tool call or a result that is sent again after a reconnect is never acted on twice.
//! `packets.py` is the other end.

use std::collections::VecDeque;

use dashr_sdk::prelude::*;

/// Well under the thousand messages a second that a server lets through by default.
const WINDOW_PACKETS: usize = 256;
const WINDOW_BYTES: usize = 2 << 20;
/// A receipt is due once this part of the window has come.
const RECEIPT_SHARE: usize = 8;

/// Data is in base64, as not every gateway passes on a message's binary buffers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Packet {
    Data {
        stream: u64,
        data: String,
    },
    Close {
        stream: u64,
    },
    /// Opens a stream to a new snapshot writer.
    Writer {
        stream: u64,
    },
    /// Writes in the worker's private folder.
    File {
        path: String,
        append: bool,
        data: String,
    },
    Remove {
        path: String,
    },
    Signal {
        name: String,
    },
    Kill,
    /// The relay sends it back, behind all that it has sent so far.
    Echo,
}

/// The data of one comm message.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Message {
    /// The number of its packet, or else of the next one.
    number: u64,
    /// How many packets the sender has taken.
    received: u64,
    /// Asks for every packet after those.
    again: bool,
    /// Asks for a sign of life.
    ping: bool,
    packet: Option<Packet>,
}

#[derive(Default)]
pub struct Packets {
    /// What should be sent now.
    pub outbox: Vec<Message>,
    unacknowledged: VecDeque<Packet>,
    bytes: usize,
    sent: u64,
    received: u64,
    /// The packets and bytes that have come since our last message.
    owed: (usize, usize),
    asked_again_at: Option<u64>,
}

impl Packets {
    pub fn has_room(&self) -> bool {
        self.unacknowledged.len() < WINDOW_PACKETS && self.bytes < WINDOW_BYTES
    }

    pub fn send(&mut self, packet: Packet) {
        self.bytes += packet.size();
        self.unacknowledged.push_back(packet.clone());
        self.emit(Message { number: self.sent, packet: Some(packet), ..Message::default() });
        self.sent += 1;
    }

    /// The packet of a message, if it is the next one.
    pub fn receive(&mut self, message: Message) -> Option<Packet> {
        while self.oldest() < message.received
            && let Some(packet) = self.unacknowledged.pop_front()
        {
            self.bytes -= packet.size();
        }
        let packet = message.packet.filter(|_| message.number == self.received);
        if let Some(packet) = &packet {
            self.received += 1;
            self.owed = (self.owed.0 + 1, self.owed.1 + packet.size());
        }
        if message.again {
            self.repeat();
        }
        if message.number > self.received && self.asked_again_at != Some(self.received) {
            self.ask_again();
        } else if self.owed.0 * RECEIPT_SHARE >= WINDOW_PACKETS
            || self.owed.1 * RECEIPT_SHARE >= WINDOW_BYTES
        {
            self.emit(Message { number: self.sent, ..Message::default() });
        }
        packet
    }

    /// The answer shows whether the last packets of either side were lost.
    pub fn ping(&mut self) {
        self.asked_again_at = None;
        self.emit(Message { number: self.sent, ping: true, ..Message::default() });
    }

    /// Begins on a new connection.
    pub fn resume(&mut self) {
        self.outbox.clear();
        self.repeat();
        self.ask_again();
    }

    fn ask_again(&mut self) {
        self.asked_again_at = Some(self.received);
        self.emit(Message { number: self.sent, again: true, ..Message::default() });
    }

    fn repeat(&mut self) {
        for (number, packet) in (self.oldest()..).zip(self.unacknowledged.clone()) {
            self.emit(Message { number, packet: Some(packet), ..Message::default() });
        }
    }

    fn oldest(&self) -> u64 {
        self.sent - self.unacknowledged.len() as u64
    }

    fn emit(&mut self, message: Message) {
        self.owed = (0, 0);
        self.outbox.push(Message { received: self.received, ..message });
    }
}

impl Packet {
    fn size(&self) -> usize {
        match self {
            Self::Data { data, .. } | Self::File { data, .. } => data.len(),
            _ => 0,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Packet, Packets};

    #[test]
    fn every_packet_arrives_once_and_in_order_whatever_is_dropped_or_repeated() {
        let all: Vec<_> = (0..600).map(|stream| Packet::Close { stream }).collect();
        for seed in 0..20 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut ends = [Packets::default(), Packets::default()];
            let (mut unsent, mut taken) = ([all.iter(), all.iter()], [Vec::new(), Vec::new()]);
            for _ in 0..20_000 {
                let side = random.usize(..2);
                match random.u8(..20) {
                    0 => ends[side].resume(),
                    1 | 2 => ends[side].ping(),
                    _ if !ends[side].has_room() => {}
                    _ => unsent[side].next().into_iter().for_each(|it| ends[side].send(it.clone())),
                }
                for message in std::mem::take(&mut ends[side].outbox) {
                    for _ in 0..[0, 1, 1, 1, 1, 2][random.usize(..6)] {
                        taken[side].extend(ends[1 - side].receive(message.clone()));
                    }
                }
            }
            assert!(taken.iter().all(|packets| *packets == all), "seed {seed}");
        }
    }
}
