//! Chooses a cell's images, and makes each fit for the model APIs. One that they refuse fails the whole request, and
//! every later one of the conversation.

use std::io::Cursor;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use image::{DynamicImage, ImageFormat, ImageReader};
use serde::{Deserialize, Serialize};

const MAX_IMAGES: usize = 6;
/// The strictest bound among the APIs, which applies once a conversation holds many images.
const MAX_PIXELS_A_SIDE: u32 = 2000;
/// Under 5 MB as base64.
const MAX_BYTES: usize = 3_500_000;

/// An image block, as model APIs take it.
#[derive(Clone, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Image {
    /// Base64.
    data: String,
    mime_type: String,
}

/// The images that are shown, and what the text says of them and of the rest.
pub struct Gallery {
    pub images: Vec<Image>,
    /// What stands in the text for each item that had an image.
    pub captions: Vec<Option<String>>,
    pub notice: Option<String>,
}

/// Keeps the last few, since a loop that draws again and again ends with what was wanted.
pub fn choose(candidates: Vec<Option<Image>>, as_figures: bool) -> Gallery {
    let total = candidates.iter().flatten().count();
    let left_out = total.saturating_sub(MAX_IMAGES);
    let (mut images, mut seen) = (Vec::new(), 0);
    let mut caption = |image: Image| {
        seen += 1;
        if seen <= left_out {
            return String::new();
        }
        match fitted(image) {
            Ok(image) => images.push(image),
            Err(cause) => return format!("[image not shown: {cause}]"),
        }
        if as_figures { "[figure]".into() } else { format!("[image {}]", images.len()) }
    };
    let captions = candidates.into_iter().map(|image| image.map(&mut caption)).collect();
    let notice = (left_out > 0).then(|| format!("[Only the last {MAX_IMAGES} of {total} images are shown.]"));
    Gallery { images, captions, notice }
}

fn fitted(image: Image) -> Result<Image, Box<dyn std::error::Error>> {
    let bytes = STANDARD.decode(image.data.split_ascii_whitespace().collect::<String>())?;
    let format = image::guess_format(&bytes)?;
    // Even one that is small enough, since a sound header says nothing of the rest.
    let mut picture = ImageReader::with_format(Cursor::new(&bytes), format).decode()?;
    let mut side = picture.width().max(picture.height());
    if side <= MAX_PIXELS_A_SIDE && bytes.len() <= MAX_BYTES {
        return Ok(Image::new(&bytes, format));
    }
    side = side.min(MAX_PIXELS_A_SIDE);
    loop {
        picture = picture.thumbnail(side, side);
        let bytes = encode(&picture, ImageFormat::Png)?;
        if bytes.len() <= MAX_BYTES {
            return Ok(Image::new(&bytes, ImageFormat::Png));
        }
        // JPEG would make black of what is transparent.
        if !picture.color().has_alpha() {
            let bytes = encode(&picture.to_rgb8().into(), ImageFormat::Jpeg)?;
            if bytes.len() <= MAX_BYTES {
                return Ok(Image::new(&bytes, ImageFormat::Jpeg));
            }
        }
        side = side * 2 / 3;
    }
}

fn encode(picture: &DynamicImage, format: ImageFormat) -> image::ImageResult<Vec<u8>> {
    let mut bytes = Vec::new();
    picture.write_to(&mut Cursor::new(&mut bytes), format).map(|()| bytes)
}

impl Image {
    fn new(bytes: &[u8], format: ImageFormat) -> Self {
        Self { data: STANDARD.encode(bytes), mime_type: format.to_mime_type().into() }
    }
}
