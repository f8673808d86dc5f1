//! What a plugin's library or a remote kernel sends.

use dashr_sdk::prelude::*;

use crate::values;

#[path = "../../plugins/ipython/src/remote/packets.rs"]
mod packets;

/// Any frame that is answered is answered with a frame.
pub fn wire(frames: &str) {
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let peer = dashr_wire::Peer::new(|frame| assert!(values(frame.as_bytes()).len() == 1));
    let entry = Callback::new(|given: Vec<Callback<(), ()>>| async move { Ok(given) });
    peer.offer(entry, runtime.handle().clone());
    for frame in frames.lines() {
        peer.receive(frame);
        runtime.block_on(tokio::task::yield_now());
    }
}

/// Packets are taken in order, and each of them once.
pub fn packets(lines: &[u8]) {
    let (mut packets, mut taken) = (packets::Packets::default(), 0);
    for message in values(lines) {
        let number = message["number"].as_u64();
        let Ok(message) = serde_json::from_value(message) else { continue };
        if let Some(packet) = packets.receive(message) {
            assert!(number.is_none_or(|number| number == taken));
            taken += 1;
            packets.send(packet);
        }
    }
}
