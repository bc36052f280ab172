//! Decodes UTF-8 that arrives in pieces. Invalid bytes become U+FFFD.

/// The inner decoder is created by the first piece of a text, and dropped after the last.
#[derive(Default)]
pub struct Decoder(Option<encoding_rs::Decoder>);

impl Decoder {
    /// Holds back a character that is split at the end, unless this piece is the `last`.
    pub fn decode(&mut self, bytes: &[u8], last: bool) -> String {
        if bytes.is_empty() && self.0.is_none() {
            return String::new();
        }
        let decoder = self.0.get_or_insert_with(|| encoding_rs::UTF_8.new_decoder_without_bom_handling());
        let mut text = String::with_capacity(decoder.max_utf8_buffer_length(bytes.len()).expect("pieces are bounded"));
        // The capacity above fits the worst case, so all of `bytes` is consumed.
        let _ = decoder.decode_to_string(bytes, &mut text, last);
        if last {
            self.0 = None;
        }
        text
    }
}
