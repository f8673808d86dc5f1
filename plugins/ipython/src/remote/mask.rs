//! Keeps a token out of what a kernel prints. A cell can come on it by accident, as in `!ps x`.

use memchr::memmem;

/// A shorter token is a placeholder, and may equal something harmless.
const SHORTEST: usize = 8;

/// Replaces a secret with stars in a stream, wherever the stream is cut.
#[derive(Clone)]
pub struct Mask {
    secret: Vec<u8>,
    /// The end of the stream so far, which may be the start of the secret.
    held: Vec<u8>,
}

impl Mask {
    pub fn new(secret: Option<&str>) -> Self {
        let secret = secret.filter(|it| it.len() >= SHORTEST).unwrap_or_default();
        Self { secret: secret.into(), held: Vec::new() }
    }

    /// Takes the next bytes, and returns those that can be passed on.
    pub fn feed(&mut self, bytes: &[u8]) -> Vec<u8> {
        let mut passed = self.flush();
        passed.extend_from_slice(bytes);
        self.cover(&mut passed);
        let doubtful = (1..self.secret.len()).rfind(|it| passed.ends_with(&self.secret[..*it]));
        self.held = passed.split_off(passed.len() - doubtful.unwrap_or(0));
        passed
    }

    /// What has been held back.
    pub fn flush(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.held)
    }

    /// Masks something whole.
    pub fn cover(&self, bytes: &mut [u8]) {
        if !self.secret.is_empty() {
            for start in memmem::find_iter(bytes, &self.secret).collect::<Vec<_>>() {
                bytes[start..start + self.secret.len()].fill(b'*');
            }
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn where_a_stream_is_cut_makes_no_difference() {
        let (secret, mut random) = ("abababac", fastrand::Rng::with_seed(1));
        for _ in 0..2000 {
            let pieces = [secret, "ab", "a", "c", "ababab", " "];
            let text: String = (0..12).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let mut mask = super::Mask::new(Some(secret));
            let chunks = text.as_bytes().chunks(random.usize(1..20));
            let mut passed: Vec<u8> = chunks.flat_map(|chunk| mask.feed(chunk)).collect();
            passed.extend(mask.flush());
            assert_eq!(String::from_utf8(passed).unwrap(), text.replace(secret, "********"));
        }
    }
}
