//! Follows the borders between gRPC messages: a flag byte, a length in four bytes, and the payload.

const PREFIX_BYTES: u32 = 5;

/// Without padding, like the guard that it travels with.
#[derive(Clone, Copy, Default)]
pub(super) struct Messages {
    prefix_read: u32,
    /// The length so far while the prefix is read, and then what is left of the payload.
    length: u32,
}

impl Messages {
    pub(super) fn is_at_border(self) -> bool {
        self.prefix_read == 0
    }

    #[inline]
    pub(super) fn pass(&mut self, mut data: &[u8]) {
        while !data.is_empty() {
            data = &data[self.pass_to_border(data)..];
        }
    }

    /// Reads `data` up to the next border, and says how many bytes that took.
    #[inline]
    pub(super) fn pass_to_border(&mut self, data: &[u8]) -> usize {
        let prefix = data.len().min((PREFIX_BYTES - self.prefix_read) as usize);
        for &byte in &data[..prefix] {
            // The fifth byte shifts the flag out.
            self.length = self.length << 8 | u32::from(byte);
            self.prefix_read += 1;
        }
        if self.prefix_read < PREFIX_BYTES {
            return prefix;
        }
        let payload = (data.len() - prefix).min(self.length as usize);
        self.length -= payload as u32;
        if self.length == 0 {
            self.prefix_read = 0;
        }
        prefix + payload
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_every_border_however_the_bytes_are_split() {
        let (mut stream, mut borders) = (Vec::new(), vec![0]);
        for length in [0u32, 1, 300, 0, 7] {
            stream.push(1);
            stream.extend(length.to_be_bytes());
            stream.resize(stream.len() + length as usize, 0xff);
            borders.push(stream.len());
        }
        for chunk_size in 1..=stream.len() {
            let (mut messages, mut read) = (Messages::default(), 0);
            for chunk in stream.chunks(chunk_size) {
                let next_border = borders.iter().find(|&&border| border > read).unwrap();
                assert_eq!({ messages }.pass_to_border(&stream[read..]), next_border - read);
                messages.pass(chunk);
                read += chunk.len();
                assert_eq!(messages.is_at_border(), borders.contains(&read));
            }
        }
    }
}
