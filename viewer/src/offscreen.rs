//! Draws the window into a picture, with no display and no graphics driver.

use std::collections::HashMap;
use std::io::{self, BufWriter};
use std::path::Path;
use std::time::Duration;

use egui::epaint::{ClippedPrimitive, ImageData, Primitive, Vertex};
use egui::{Color32, ColorImage, Context, FullOutput, Pos2, RawInput, Rect, TextureId, TexturesDelta, vec2};

use crate::{App, Options, ViewError};

/// Panels and tables find their sizes over a few frames.
const FRAMES_TO_SETTLE: u32 = 4;

/// Saves the opening view as a PNG of `size` pixels.
pub fn screenshot(options: Options, size: [usize; 2], path: &Path) -> Result<(), ViewError> {
    let (context, mut canvas) = (Context::default(), Canvas::default());
    let mut app = App::new(&context, Options { skips_preview: true, ..options });
    let screen_rect = Some(Rect::from_min_size(Pos2::ZERO, vec2(size[0] as f32, size[1] as f32)));
    let mut settled_frames = 0;
    let output = loop {
        let output = context
            .run(RawInput { screen_rect, predicted_dt: 1.0, ..RawInput::default() }, |context| {
                app.show(context)
            });
        canvas.update(&output.textures_delta);
        settled_frames = if app.is_settled() { settled_frames + 1 } else { 0 };
        match settled_frames {
            0 => std::thread::sleep(Duration::from_millis(10)),
            FRAMES_TO_SETTLE.. => break output,
            _ => {}
        }
    };
    match app.error() {
        Some(error) => Err(ViewError::Unreadable(error)),
        None => Canvas::save(&canvas.paint(&context, &output, size), path)
            .map_err(|cause| ViewError::Screenshot { path: path.to_owned(), cause }),
    }
}

/// A software renderer for egui's triangles, at one pixel a point.
#[derive(Default)]
pub struct Canvas {
    textures: HashMap<TextureId, ColorImage>,
}

impl Canvas {
    /// To be called for every frame.
    pub fn update(&mut self, delta: &TexturesDelta) {
        for (id, change) in &delta.set {
            let ImageData::Color(patch) = &change.image;
            match (change.pos, self.textures.get_mut(id)) {
                (Some([left, top]), Some(texture)) => {
                    for (row, pixels) in patch.pixels.chunks(patch.width().max(1)).enumerate() {
                        let start = (top + row) * texture.width() + left;
                        texture.pixels[start..][..pixels.len()].copy_from_slice(pixels);
                    }
                }
                _ => _ = self.textures.insert(*id, ColorImage::clone(patch)),
            }
        }
    }

    pub fn paint(&self, context: &Context, output: &FullOutput, size: [usize; 2]) -> ColorImage {
        let mut image = ColorImage::filled(size, context.style().visuals.panel_fill);
        let screen = Rect::from_min_size(Pos2::ZERO, vec2(size[0] as f32, size[1] as f32));
        for ClippedPrimitive { clip_rect, primitive } in context.tessellate(output.shapes.clone(), 1.0) {
            let Primitive::Mesh(mesh) = primitive else { continue };
            let Some(texture) = self.textures.get(&mesh.texture_id) else { continue };
            for corners in mesh.indices.chunks_exact(3) {
                fill(
                    &mut image,
                    clip_rect.intersect(screen),
                    [0, 1, 2].map(|corner| mesh.vertices[corners[corner] as usize]),
                    texture,
                );
            }
        }
        image
    }

    pub fn save(image: &ColorImage, path: &Path) -> io::Result<()> {
        let mut options = std::fs::File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o644);
        let mut encoder = png::Encoder::new(
            BufWriter::new(options.write(true).create(true).truncate(true).open(path)?),
            image.width() as u32,
            image.height() as u32,
        );
        encoder.set_color(png::ColorType::Rgb);
        let mut writer = encoder.write_header()?;
        writer.write_image_data(
            &image.pixels.iter().flat_map(|pixel| [pixel.r(), pixel.g(), pixel.b()]).collect::<Vec<_>>(),
        )?;
        Ok(writer.finish()?)
    }
}

fn fill(image: &mut ColorImage, clip: Rect, corners: [Vertex; 3], texture: &ColorImage) {
    let points = corners.map(|corner| (f64::from(corner.pos.x), f64::from(corner.pos.y)));
    let side = |a: (f64, f64), b: (f64, f64), point: (f64, f64)| {
        (b.0 - a.0) * (point.1 - a.1) - (b.1 - a.1) * (point.0 - a.0)
    };
    let (area, bounds) = (
        side(points[0], points[1], points[2]),
        Rect::from_points(&corners.map(|corner| corner.pos)).intersect(clip),
    );
    if area == 0.0 || !bounds.is_positive() {
        return;
    }
    let pixels = |low: f32, high: f32| (low - 0.5).ceil() as usize..(high - 0.5).ceil() as usize;
    for y in pixels(bounds.top(), bounds.bottom()) {
        for x in pixels(bounds.left(), bounds.right()) {
            // Off centre by a hair, so that no pixel lies on the edge between two triangles.
            let centre = (x as f64 + 0.500_013, y as f64 + 0.500_007);
            let weights =
                [(1, 2), (2, 0), (0, 1)].map(|(a, b)| (side(points[a], points[b], centre) / area) as f32);
            if weights.iter().any(|weight| *weight < 0.0) {
                continue;
            }
            let mix = |value: &dyn Fn(&Vertex) -> f32| {
                corners.iter().zip(weights).map(|(corner, weight)| value(corner) * weight).sum::<f32>()
            };
            let texel = |share: f32, length: usize| ((share * length as f32) as usize).min(length - 1);
            let sample = texture[(
                texel(mix(&|corner| corner.uv.x), texture.width()),
                texel(mix(&|corner| corner.uv.y), texture.height()),
            )];
            let source = [0, 1, 2, 3].map(|channel| {
                mix(&|corner| f32::from(corner.color[channel])) * f32::from(sample[channel]) / 255.0
            });
            let behind = image[(x, y)];
            let [r, g, b] = [0, 1, 2].map(|channel| {
                (source[channel] + f32::from(behind[channel]) * (1.0 - source[3] / 255.0)).round() as u8
            });
            image[(x, y)] = Color32::from_rgb(r, g, b);
        }
    }
}
