//! Replaces tokens in a file of any size, in one pass. Of those that start at one place, the longest counts.

use std::io::{self, Read};

use crate::CHUNK_BYTES;

pub(crate) struct Filled<'a, R> {
    source: R,
    /// Longest first.
    tokens: Vec<(&'a [u8], &'a [u8])>,
    window: Vec<u8>,
    at: usize,
    has_ended: bool,
    /// The rest of a text that is being given out.
    owed: &'a [u8],
}

impl<'a, R: Read> Filled<'a, R> {
    pub(crate) fn new(source: R, tokens: &'a [(String, String)]) -> Self {
        let mut tokens: Vec<_> = tokens.iter().map(|(token, text)| (token.as_bytes(), text.as_bytes())).collect();
        tokens.retain(|(token, _)| !token.is_empty());
        tokens.sort_by_key(|(token, _)| std::cmp::Reverse(token.len()));
        Self { source, tokens, window: Vec::new(), at: 0, has_ended: false, owed: &[] }
    }
}

impl<R: Read> Read for Filled<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (longest, mut count) = (self.tokens.first().map_or(1, |(token, _)| token.len()), 0);
        while count < buffer.len() {
            let ahead = &self.window[self.at..];
            if !self.owed.is_empty() {
                count += self.owed.read(&mut buffer[count..])?;
            } else if ahead.len() < longest && !self.has_ended {
                self.window.drain(..std::mem::take(&mut self.at));
                self.has_ended = self.source.by_ref().take(CHUNK_BYTES as u64).read_to_end(&mut self.window)? == 0;
            } else if ahead.is_empty() {
                break;
            } else if let Some((token, text)) = self.tokens.iter().find(|(token, _)| ahead.starts_with(token)) {
                (self.at, self.owed) = (self.at + token.len(), text);
            } else {
                buffer[count] = ahead[0];
                (self.at, count) = (self.at + 1, count + 1);
            }
        }
        Ok(count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_token_is_replaced_once_also_across_chunks() {
        let tokens = [("$N", "$NN"), ("$NN", "2"), ("", "x")].map(|(token, text)| (token.into(), text.into()));
        let padding = ".".repeat(CHUNK_BYTES - 2);
        let filled = io::read_to_string(Filled::new(format!("{padding}$NN $N $").as_bytes(), &tokens)).unwrap();
        assert_eq!(filled.strip_prefix(&padding), Some("2 $NN $"));
    }
}
