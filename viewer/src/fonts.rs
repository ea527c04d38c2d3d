//! Finds fonts on this machine for the characters that the built-in ones lack.

use std::collections::BTreeSet;

use egui::epaint::text::{FontInsert, FontPriority, InsertFontFamily};
use egui::{FontData, FontDefinitions, FontFamily};
use vramtrace_analysis::explore::Exploration;

/// The proportional font has no arrows.
pub fn install(context: &egui::Context) {
    let mut fonts = FontDefinitions::default();
    fonts.families.entry(FontFamily::Proportional).or_default().push("Hack".to_owned());
    context.set_fonts(fonts);
}

#[derive(Default)]
pub struct Fonts {
    seen: BTreeSet<char>,
    missing: BTreeSet<char>,
}

impl Fonts {
    /// Returns advice if some of the recording's text still cannot be drawn.
    pub fn cover(
        &mut self,
        context: &egui::Context,
        exploration: &Exploration,
        file: &str,
    ) -> Option<String> {
        let (recording, summary) = (&exploration.recording, &exploration.recording.summary);
        let tags = summary.tags.list.iter().flat_map(|tag| [&tag.key, &tag.value]);
        let names = summary
            .marks
            .iter()
            .map(|marks| &marks.name)
            .chain(summary.steps.kinds.iter().map(|kind| &kind.name));
        let texts = recording
            .catalog
            .texts()
            .chain(tags.chain(names).chain(&exploration.report.program).map(String::as_str));
        self.cover_text(context, texts.chain([file]));
        let first = self.missing.first()?;
        Some(format!(
            "No font on this machine has U+{:04X}, so some text shows as boxes. Install one for its script, such as Noto.",
            u32::from(*first)
        ))
    }

    fn cover_text<'a>(&mut self, context: &egui::Context, texts: impl Iterator<Item = &'a str>) {
        let is_drawn = |character: &char| {
            !character.is_ascii()
                && !character.is_whitespace()
                && !vramtrace_text::words::acts_on_terminal(*character)
        };
        let mut wanted: BTreeSet<_> = texts
            .flat_map(str::chars)
            .filter(is_drawn)
            .filter(|character| self.seen.insert(*character))
            .collect();
        if wanted.is_empty() {
            return;
        }
        for font in FontDefinitions::default().font_data.values() {
            wanted = &wanted - &covered(&font.font, font.index, &wanted);
        }
        let mut database = fontdb::Database::new();
        if !wanted.is_empty() {
            database.load_system_fonts();
        }
        let mut faces: Vec<_> = database.faces().collect();
        faces.sort_by_key(|face| {
            (
                face.style != fontdb::Style::Normal,
                face.weight.0.abs_diff(400),
                !face.post_script_name.contains("Sans"),
            )
        });
        for face in faces {
            if wanted.is_empty() {
                break;
            }
            database.with_face_data(face.id, |data, index| {
                let found = covered(data, index, &wanted);
                if !found.is_empty() {
                    let families = [FontFamily::Proportional, FontFamily::Monospace]
                        .map(|family| InsertFontFamily { family, priority: FontPriority::Lowest });
                    context.add_font(FontInsert::new(
                        &face.post_script_name,
                        FontData { index, ..FontData::from_owned(data.to_vec()) },
                        families.into(),
                    ));
                    wanted = &wanted - &found;
                }
            });
        }
        self.missing.extend(wanted);
    }
}

/// Only outlines count: egui does not draw the bitmaps of a colour font.
fn covered(data: &[u8], index: u32, wanted: &BTreeSet<char>) -> BTreeSet<char> {
    let Ok(face) = ttf_parser::Face::parse(data, index) else { return BTreeSet::new() };
    let has_outline = |character: &char| {
        face.glyph_index(*character).and_then(|glyph| face.glyph_bounding_box(glyph)).is_some()
    };
    wanted.iter().copied().filter(has_outline).collect()
}
