//! UTF-8 that arrives in pieces.

pub struct Decoder(encoding_rs::Decoder);

impl Default for Decoder {
    fn default() -> Self {
        Self(encoding_rs::UTF_8.new_decoder_without_bom_handling())
    }
}

impl Decoder {
    /// Holds back a character that is split at the end, unless this piece is the `last`.
    pub fn decode(&mut self, bytes: &[u8], last: bool) -> String {
        let mut text = String::with_capacity(self.0.max_utf8_buffer_length(bytes.len()).expect("pieces are bounded"));
        let _ = self.0.decode_to_string(bytes, &mut text, last);
        if last {
            *self = Self::default();
        }
        text
    }
}
