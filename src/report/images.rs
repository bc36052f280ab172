//! Chooses a cell's images, and what stands for each in the text.

use crate::output::{Image, fit_images};

const MAX_IMAGES: usize = 6;

/// The images that are shown, and what the text says of them and of the rest.
pub struct Gallery {
    pub images: Vec<Image>,
    /// For each candidate, the text that replaces it in the report, or `None` if it had no image.
    pub captions: Vec<Option<String>>,
    pub notice: Option<String>,
}

/// Keeps the last few images: in a loop that redraws a figure, the last is the finished one.
pub fn choose(candidates: Vec<Option<Image>>, max_bytes: usize, as_figures: bool) -> Gallery {
    let has_image: Vec<bool> = candidates.iter().map(Option::is_some).collect();
    let all: Vec<Image> = candidates.into_iter().flatten().collect();
    let left_out = all.len().saturating_sub(MAX_IMAGES);
    let mut images = Vec::new();
    let caption = |fitted: Result<Image, String>| match fitted.map(|image| images.push(image)) {
        Ok(()) if as_figures => "[figure]".into(),
        Ok(()) => format!("[image {}]", images.len()),
        Err(cause) => format!("[image not shown: {cause}]"),
    };
    let shown = fit_images(&all[left_out..], max_bytes).into_iter().map(caption);
    let mut in_order = std::iter::repeat_n(String::new(), left_out).chain(shown);
    let captions = has_image.into_iter().map(|has_image| has_image.then(|| in_order.next()).flatten()).collect();
    let notice = (left_out > 0).then(|| format!("[Only the last {MAX_IMAGES} of {} images are shown.]", all.len()));
    Gallery { images, captions, notice }
}
