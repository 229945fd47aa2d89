//! Brings pictures within what models' services and MCP clients accept.

use std::io::Cursor;

use image::{
    DynamicImage, ImageFormat, ImageReader, ImageResult, Limits,
    codecs::png::{CompressionType, FilterType, PngEncoder},
    imageops,
};

const MAX_PICTURES: usize = 12;
/// Desktop clients refuse a result of over 1 MB, and base64 adds a third.
const MAX_BYTES: usize = 700_000;
/// Services refuse more once a conversation holds many pictures.
const MAX_SIDE: u32 = 2000;
/// The code chooses the picture, and a small file can decode to any size.
const MAX_DECODED_BYTES: u64 = 256 << 20;

/// Pictures to send, and sentences on each that is not sent as it was.
#[derive(Default)]
pub(crate) struct Pictures {
    pub(crate) pngs: Vec<Vec<u8>>,
    pub(crate) notes: Vec<String>,
}

impl Pictures {
    pub(crate) async fn fitted(pngs: Vec<Vec<u8>>) -> Self {
        if pngs.is_empty() {
            return Self::default();
        }
        crate::blocking(|| fit(pngs)).await
    }

    /// Goes by sizes alone, and decodes nothing.
    #[cfg(feature = "mcp")]
    pub(crate) fn are_too_large(pngs: &[Vec<u8>]) -> bool {
        let is_too_wide = |png: &Vec<u8>| {
            reader(png).into_dimensions().is_ok_and(|(width, height)| width.max(height) > MAX_SIDE)
        };
        pngs.iter().map(Vec::len).sum::<usize>() > MAX_BYTES || pngs.iter().any(is_too_wide)
    }
}

fn fit(mut pngs: Vec<Vec<u8>>) -> Pictures {
    let mut fitted = Pictures::default();
    if pngs.len() > MAX_PICTURES {
        fitted.notes.push(format!("Only the first {MAX_PICTURES} pictures are sent."));
        pngs.truncate(MAX_PICTURES);
    }
    let share = share_of_each(&pngs);
    for (png, number) in pngs.into_iter().zip(1..) {
        match within(png, share) {
            Ok((png, scaling)) => {
                fitted.pngs.push(png);
                fitted
                    .notes
                    .extend(scaling.map(|how| format!("Picture {number} is scaled {how}.")));
            }
            Err(_) => fitted.notes.push(format!("Picture {number} is too large or is damaged.")),
        }
    }
    fitted
}

/// What the small ones leave is shared among the large.
fn share_of_each(pngs: &[Vec<u8>]) -> usize {
    let mut sizes: Vec<_> = pngs.iter().map(Vec::len).collect();
    sizes.sort_unstable();
    let mut left = MAX_BYTES;
    for (done, &size) in sizes.iter().enumerate() {
        let share = left / (sizes.len() - done);
        if size > share {
            return share;
        }
        left -= size;
    }
    // All fit. One that has to be scaled for its sides may grow by its part of what is left.
    sizes.last().map_or(0, |largest| largest + left / sizes.len())
}

fn reader(png: &[u8]) -> ImageReader<Cursor<&[u8]>> {
    let mut limits = Limits::default();
    limits.max_alloc = Some(MAX_DECODED_BYTES);
    let mut reader = ImageReader::with_format(Cursor::new(png), ImageFormat::Png);
    reader.limits(limits);
    reader
}

/// One that fits is decoded too, because a damaged picture fails every later request to the model.
fn within(png: Vec<u8>, max_bytes: usize) -> ImageResult<(Vec<u8>, Option<String>)> {
    let whole = reader(&png).decode()?;
    let longest = whole.width().max(whole.height());
    if png.len() <= max_bytes && longest <= MAX_SIDE {
        return Ok((png, None));
    }
    let mut side = longest.min(MAX_SIDE);
    loop {
        let scaled = whole.resize(side, side, imageops::FilterType::Triangle);
        let png = encoded(&scaled)?;
        if png.len() <= max_bytes || side == 1 {
            let [from, to] = [&whole, &scaled].map(|it| format!("{}x{}", it.width(), it.height()));
            return Ok((png, (from != to).then(|| format!("from {from} to {to} pixels"))));
        }
        // The size goes with the area.
        let factor = 0.95 * (max_bytes as f64 / png.len() as f64).sqrt();
        side = ((f64::from(side) * factor) as u32).max(1);
    }
}

fn encoded(picture: &DynamicImage) -> ImageResult<Vec<u8>> {
    let mut png = Vec::new();
    let encoder =
        PngEncoder::new_with_quality(&mut png, CompressionType::Default, FilterType::Adaptive);
    picture.write_with_encoder(encoder).map(|()| png)
}

#[cfg(test)]
mod tests {
    use image::RgbImage;

    use super::*;

    fn blank(width: u32, height: u32) -> Vec<u8> {
        encoded(&RgbImage::new(width, height).into()).unwrap()
    }

    fn noise(side: u32) -> Vec<u8> {
        let mut picture = RgbImage::new(side, side);
        fastrand::Rng::with_seed(1).fill(&mut picture);
        encoded(&picture.into()).unwrap()
    }

    #[test]
    fn large_pictures_share_what_small_ones_leave() {
        let fitted = fit(vec![noise(450), blank(64, 48), noise(500)]);
        assert_eq!(fitted.pngs[1], blank(64, 48));
        assert!((MAX_BYTES / 2..=MAX_BYTES).contains(&fitted.pngs.concat().len()));
        assert!(fitted.notes[1].starts_with("Picture 3 is scaled from 500x500 to "));
    }

    #[test]
    fn a_long_side_is_shortened_and_the_shape_kept() {
        let fitted = fit(vec![blank(100, 10_000), blank(9000, 1)]);
        let sides = fitted.pngs.iter().map(|png| reader(png).into_dimensions().unwrap());
        assert_eq!(sides.collect::<Vec<_>>(), [(20, 2000), (2000, 1)]);
    }

    #[test]
    fn what_is_left_out_is_said() {
        let mut pngs = vec![blank(8, 8); 13];
        pngs[1].truncate(40);
        let fitted = fit(pngs);
        assert_eq!(fitted.pngs.len(), 11);
        assert_eq!(
            fitted.notes,
            ["Only the first 12 pictures are sent.", "Picture 2 is too large or is damaged."]
        );
    }
}
