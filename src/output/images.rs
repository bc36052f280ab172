//! Converts and shrinks images to what model APIs and their clients accept. An image that an API refuses fails the
//! whole request, and every later one of the conversation. Some APIs take only PNG and JPEG, and some clients no result
//! over 1 MB.

use std::error::Error;
use std::io::Cursor;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use image::codecs::jpeg::JpegEncoder;
use image::codecs::png::{CompressionType, FilterType, PngEncoder};
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, Rgb, RgbImage, Rgba};
use serde::{Deserialize, Serialize};

/// The strictest bound among the APIs, which applies once a conversation holds many images.
const MAX_PIXELS_A_SIDE: u32 = 2000;
/// The limit on one image, as base64.
const MAX_BYTES: usize = 4_700_000;
const JPEG_QUALITY: u8 = 85;

/// An image block, as model APIs take it.
#[derive(Clone, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Image {
    /// Base64.
    pub data: String,
    pub mime_type: String,
}

impl Image {
    fn new(bytes: &[u8], format: ImageFormat) -> Self {
        Self { data: STANDARD.encode(bytes), mime_type: format.to_mime_type().into() }
    }
}

/// Each image as a PNG or JPEG, or why it cannot be shown. Together they take at most `room` bytes of base64.
pub fn fit_images(images: &[Image], mut room: usize) -> Vec<Result<Image, String>> {
    // The small ones go first, and leave what they do not need of their share to the rest.
    let mut by_size: Vec<_> = images.iter().enumerate().collect();
    by_size.sort_by_key(|(_, image)| image.data.len());
    let mut results = vec![Err(String::new()); images.len()];
    for (done, (index, image)) in by_size.into_iter().enumerate() {
        let share = (room / (images.len() - done)).min(MAX_BYTES);
        results[index] = fit(image, share).inspect(|image| room -= image.data.len()).map_err(|cause| cause.to_string());
    }
    results
}

fn fit(image: &Image, room: usize) -> Result<Image, Box<dyn Error>> {
    let room = room / 4 * 3;
    let bytes = STANDARD.decode(image.data.split_ascii_whitespace().collect::<String>())?;
    let format = image::guess_format(&bytes)?;
    let mut decoder = ImageReader::with_format(Cursor::new(&bytes), format).into_decoder()?;
    image::Limits::default().reserve(decoder.total_bytes())?;
    let orientation = decoder.orientation();
    // Decode even an image that is small enough: its header may be valid and the rest corrupt.
    let mut picture = DynamicImage::from_decoder(decoder)?;
    let is_oversized = longer_side(&picture) > MAX_PIXELS_A_SIDE;
    if matches!(format, ImageFormat::Png | ImageFormat::Jpeg) && !is_oversized && bytes.len() <= room {
        return Ok(Image::new(&bytes, format));
    }
    if is_oversized {
        picture = picture.thumbnail(MAX_PIXELS_A_SIDE, MAX_PIXELS_A_SIDE);
    }
    // Encoding drops the EXIF orientation, so apply it to the pixels.
    orientation.into_iter().for_each(|orientation| picture.apply_orientation(orientation));

    // Prefer PNG, which keeps a chart's lines sharp. Skip it for a PNG that is far too large already: encoding it again
    // would not help.
    if format != ImageFormat::Jpeg && (is_oversized || format != ImageFormat::Png || bytes.len() <= 4 * room) {
        let mut png = Vec::new();
        picture.write_with_encoder(PngEncoder::new_with_quality(
            &mut png,
            CompressionType::Default,
            FilterType::Adaptive,
        ))?;
        if png.len() <= room {
            return Ok(Image::new(&png, ImageFormat::Png));
        }
    }
    as_jpeg(&opaque(picture), room)
}

/// Encodes the largest JPEG that fits `room`, as nearly as a few attempts find it.
fn as_jpeg(picture: &DynamicImage, room: usize) -> Result<Image, Box<dyn Error>> {
    let full = longer_side(picture);
    let (mut side, mut too_large, mut best) = (full, full + 1, None);
    while side > 0 {
        let (smaller, mut bytes) = ((side < full).then(|| picture.thumbnail(side, side)), Vec::new());
        let encoder = JpegEncoder::new_with_quality(&mut bytes, JPEG_QUALITY);
        smaller.as_ref().unwrap_or(picture).write_with_encoder(encoder)?;
        // The size goes roughly with the area.
        let estimate = (f64::from(side) * (room as f64 / bytes.len() as f64).sqrt() * 0.95) as u32;
        if bytes.len() > room {
            too_large = side;
        } else if best.replace(bytes).is_some() || side == full || estimate < side + side / 10 {
            break;
        }
        side = estimate.min(too_large - 1);
    }
    Ok(Image::new(&best.ok_or("the result has no room left for it")?, ImageFormat::Jpeg))
}

fn longer_side(picture: &DynamicImage) -> u32 {
    picture.width().max(picture.height())
}

/// JPEG has no transparency. The backdrop is white, unless the picture is so light that it would vanish there.
fn opaque(picture: DynamicImage) -> DynamicImage {
    if !picture.color().has_alpha() {
        return picture.into_rgb8().into();
    }
    let picture = picture.into_rgba8();
    let is_dark = |&Rgba([red, green, blue, alpha]): &Rgba<u8>| alpha > 127 && red.min(green).min(blue) < 200;
    let backdrop = if picture.pixels().any(is_dark) { 255 } else { 0 };
    let blend = |x, y| {
        let Rgba([red, green, blue, alpha]) = picture[(x, y)];
        let alpha = u16::from(alpha);
        Rgb([red, green, blue].map(|color| ((u16::from(color) * alpha + backdrop * (255 - alpha)) / 255) as u8))
    };
    RgbImage::from_fn(picture.width(), picture.height(), blend).into()
}
