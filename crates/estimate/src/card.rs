//! Cards, and what is usable of them.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use vramtrace_format::Bytes;
use vramtrace_text::words;

const MIB: u64 = 1 << 20;

/// In MiB, as nvidia-smi shows them. ECC takes a sixteenth of a data-centre card with GDDR.
const CARDS: [(&str, u64); 21] = [
    ("T4", 15_360),
    ("L4", 23_034),
    ("A10", 23_028),
    ("A10G", 23_028),
    ("A40", 46_068),
    ("L40", 46_068),
    ("L40S", 46_068),
    ("V100-16GB", 16_384),
    ("V100-32GB", 32_768),
    ("A100-40GB", 40_960),
    ("A100-80GB", 81_920),
    ("H100", 81_559),
    ("H100-80GB", 81_559),
    ("H200", 143_771),
    ("B200", 183_359),
    ("RTX-3090", 24_576),
    ("RTX-4090", 24_564),
    ("RTX-5090", 32_607),
    ("RTX-A5000", 24_564),
    ("RTX-A6000", 49_140),
    ("RTX-6000-Ada", 49_140),
];

/// What the driver keeps of the cards of which it keeps most, in MiB. They offer 79.15, 178.35, 139.72 and
/// 44.34 GiB, by PyTorch's out-of-memory messages.
const KNOWN_RESERVES: [(&str, u64); 4] =
    [("A100-80GB", LARGEST_RESERVE_MIB), ("B200", 730), ("H200", 698), ("A40", 664)];
const LARGEST_RESERVE_MIB: u64 = 870;
/// Of any other card in the list, or of up to `SMALL_CARD_MIB`.
const USUAL_MOST_RESERVE_MIB: u64 = 640;
const SMALL_CARD_MIB: u64 = 40_960;
/// Another version of the driver may keep this much less.
const RESERVE_DOUBT: Bytes = Bytes(256 * MIB);

/// Others have measured contexts from 107 MiB (RTX 4060 Ti) to 555 MiB (RTX PRO 6000). The upper
/// end leaves room for cuBLAS's workspace and a pool's last step.
pub const CONTEXT: RangeInclusive<Bytes> = Bytes(100 * MIB)..=Bytes(650 * MIB);
/// As on an RTX 3090.
pub const USUAL_CONTEXT: Bytes = Bytes(256 * MIB);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Card {
    pub name: Option<&'static str>,
    pub total: Bytes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Fits,
    TooClose,
    DoesNotFit,
    /// What is known fits, and the rest is not known.
    Unknown,
}

impl Card {
    /// What the driver leaves to programs. It keeps 256 MiB of a T4, and more of larger cards.
    pub fn usable(&self) -> RangeInclusive<Bytes> {
        if let Some(known) = self.known_reserve() {
            return self.total - known..=self.total - known + RESERVE_DOUBT;
        }
        let may_be_any = self.name.is_none() && self.total.0 > SMALL_CARD_MIB * MIB;
        let most_mib = if may_be_any { LARGEST_RESERVE_MIB } else { USUAL_MOST_RESERVE_MIB };
        let reserve = |divisor: u64, most_mib: u64| Bytes((self.total.0 / divisor).min(most_mib * MIB));
        self.total - reserve(32, most_mib)..=self.total - reserve(128, 128)
    }

    /// What the driver keeps of it, where others have reported that.
    pub fn known_reserve(&self) -> Option<Bytes> {
        KNOWN_RESERVES.into_iter().find(|(name, _)| Some(*name) == self.name).map(|(_, mib)| Bytes(mib * MIB))
    }

    /// What is sure to be left beside that many requested bytes and a context.
    pub fn room_beside(&self, requested: Bytes) -> Bytes {
        *self.usable().start() - *CONTEXT.end() - requested
    }

    /// Whether that many requested bytes fit beside a context, of the size given or of any usual one.
    pub fn judge(&self, requested: RangeInclusive<Bytes>, context: Option<Bytes>) -> Verdict {
        let context = context.map_or(CONTEXT, |known| known..=known);
        if *requested.start() + *context.start() > *self.usable().end() {
            Verdict::DoesNotFit
        } else if *requested.end() + *context.end() <= *self.usable().start() {
            Verdict::Fits
        } else {
            Verdict::TooClose
        }
    }
}

impl FromStr for Card {
    type Err = String;

    /// Cards are sold in "GB" and hold that many GiB, so every unit is binary.
    fn from_str(text: &str) -> Result<Self, String> {
        let plain = |name: &str| {
            let words = [
                "nvidia",
                "geforce",
                "tesla",
                "rtx",
                "hbm3",
                "pcie",
                "sxm2",
                "sxm4",
                "generation",
                " ",
                "-",
                "_",
            ];
            words.iter().fold(name.to_lowercase(), |name, word| name.replace(word, ""))
        };
        let (wanted, text) = (plain(text), text.trim().to_lowercase());
        if let Some((name, mib)) = CARDS.into_iter().find(|(name, _)| plain(name) == wanted) {
            return Ok(Self { name: Some(name), total: Bytes(mib * MIB) });
        }
        let binary = text.strip_suffix('b').filter(|rest| !rest.ends_with('i')).unwrap_or(&text);
        match words::parse_bytes(binary) {
            Some(total) if (MIB..=1 << 40).contains(&total.0) => Ok(Self { name: None, total }),
            Some(_) => Err("a card's size must be between 1 MiB and 1 TiB, as in 24GiB".to_owned()),
            None => Err(format!(
                "expected a size such as 24GiB, or one of {}",
                CARDS.map(|(name, _)| name).join(", ")
            )),
        }
    }
}

impl fmt::Display for Card {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} of {}", self.name.unwrap_or("card"), words::bytes(self.total))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_card_is_promised_more_than_it_offers() {
        let card = |text: &str| text.parse::<Card>().unwrap();
        for (name, offered) in [("A100-80GB", "79.15 GiB"), ("80GiB", "79.15 GiB"), ("B200", "178.35 GiB")] {
            assert_eq!(words::bytes(*card(name).usable().start()), offered, "{name}");
        }
        let verdict = |mib: u64| card("A100-80GB").judge(Bytes(mib * MIB)..=Bytes(mib * MIB), Some(Bytes(0)));
        assert_eq!(
            [81_000, 81_200, 81_500].map(verdict),
            [Verdict::Fits, Verdict::TooClose, Verdict::DoesNotFit]
        );
    }

    #[test]
    fn cards_are_read_as_people_type_them() {
        let total = |text: &str| text.parse().map(|card: Card| card.total);
        for text in ["24G", "24 GiB", "24gb", "24576MiB", "25769803776", "3090", "NVIDIA GeForce RTX 3090"] {
            assert_eq!(total(text), Ok(Bytes(24 << 30)), "{text}");
        }
        assert_eq!(total("NVIDIA A100-SXM4-40GB"), Ok(Bytes(40 << 30)));
        for text in ["", "24", "-1G", "G", "24 bananas", "9999T", "A100"] {
            assert!(total(text).is_err(), "{text}");
        }
    }
}
