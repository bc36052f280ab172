/// The file of a manifest with this body. A fuzzer would never get past the checksum by itself.
pub fn seal(body: &[u8]) -> Vec<u8> {
    let envelope = serde_json::json!({ "version": 1, "checksum": blake3::hash(body).to_string() });
    [envelope.to_string().as_bytes(), b"\n", body, b"\n"].concat()
}
