//! The changes that would lower the peak, largest first.

use egui::{Label, RichText, ScrollArea, Ui};
use vramtrace_analysis::Saving;
use vramtrace_analysis::explore::Focus;
use vramtrace_render::sentences::savings;
use vramtrace_text::words::{bytes, counted, inert};

use crate::scene::Scene;
use crate::widgets;

const MAX_SHOWN: usize = 100;

pub fn show(ui: &mut Ui, scene: &mut Scene<'_>) {
    let Some(all) = &scene.held.savings else {
        ui.label("This recording does not say when blocks are used. Record with --uses to see what to free sooner.");
        return;
    };
    ScrollArea::vertical().auto_shrink(false).show(ui, |ui| {
        ui.label(match all.first() {
            Some(_) => savings::least_peak(scene.held.peak.bytes, all),
            None => savings::none(all),
        });
        for (rank, saving) in all.list.iter().chain(&all.later).enumerate().take(MAX_SHOWN) {
            if rank == all.list.len() {
                ui.weak("These lower the peak only together with others:");
            }
            saving_ui(ui, scene, rank, saving);
        }
        let count = all.list.len() + all.later.len();
        if count > MAX_SHOWN {
            ui.weak(format!(
                "{} in `vramtrace report --json`",
                counted((count - MAX_SHOWN) as u64, "more saving")
            ));
        }
        all.first().inspect(|_| _ = ui.weak(savings::PROVISO));
        savings::all_withheld(all).into_iter().for_each(|sentence| _ = ui.label(sentence));
        for withheld in &all.withheld {
            ui.weak(inert(format_args!("{}: {}", bytes(withheld.blocks.bytes), savings::withheld(withheld))));
        }
    });
}

fn saving_ui(ui: &mut Ui, scene: &mut Scene<'_>, rank: usize, saving: &Saving) {
    let (advice, block) =
        (inert(savings::advice(saving)), scene.exploration.block_of(scene.selected.place, saving));
    let is_selected = (scene.selected.block, scene.selected.focus) == (Some(block), Focus::At(saving.time));
    let card = widgets::card(ui, &format!("Saving {}: {advice}", rank + 1), is_selected, |ui| {
        ui.label(&advice);
        for (line, text) in savings::source_lines(saving) {
            let code = RichText::new(inert(format_args!("{line:>4}  {text}"))).monospace().size(11.0);
            ui.add(Label::new(code.weak()).truncate());
        }
    });
    if card.clicked() {
        scene.select_block(block);
        scene.next.focus = Focus::At(saving.time);
    }
}
