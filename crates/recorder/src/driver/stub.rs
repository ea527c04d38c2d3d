//! Recognises the code of an entry point that only calls through a word in the driver's data.
//!
//! NVIDIA does not document this. The instructions below are all that drivers 470 to 595 have there on x86-64,
//! so code with any other is refused.

/// The driver sets a variable to this as it is torn down, and every entry point looks at it first.
const TORN_DOWN: [u8; 4] = 0x321c_ba00_u32.to_le_bytes();
/// The longest has a frame, nine arguments to copy, and the comparison.
const MAX_INSTRUCTIONS: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stub {
    /// The address of the variable that it compares.
    pub guard: usize,
    /// The address of the word that it calls through.
    pub slot: usize,
}

impl Stub {
    /// `code` lies at `address`.
    pub fn decode(code: &[u8], address: usize) -> Option<Self> {
        let (mut rest, mut guard, mut has_branched) = (code, None, false);
        // An operand's distance counts from the end of its instruction.
        let target = |distance: [u8; 4], after: &[u8]| {
            (address + code.len() - after.len()).checked_add_signed(i32::from_le_bytes(distance) as isize)
        };
        for _ in 0..MAX_INSTRUCTIONS {
            rest = match *rest {
                // cmpl $TORN_DOWN, guard(%rip)
                [0x81, 0x3d, a, b, c, d, ref after @ ..] if guard.is_none() => {
                    let after = after.strip_prefix(&TORN_DOWN)?;
                    guard = Some(target([a, b, c, d], after)?);
                    after
                }
                // je
                [0x74, _, ref after @ ..] | [0x0f, 0x84, _, _, _, _, ref after @ ..]
                    if guard.is_some() && !has_branched =>
                {
                    has_branched = true;
                    after
                }
                // call or jmp *slot(%rip)
                [0xff, 0x15 | 0x25, a, b, c, d, ref after @ ..] if has_branched => {
                    return Some(Self { guard: guard?, slot: target([a, b, c, d], after)? });
                }
                // The frame: push %rbp; mov %rsp, %rbp; push %r12; sub $n, %rsp
                [0x55, ref after @ ..]
                | [0x48, 0x89, 0xe5, ref after @ ..]
                | [0x41, 0x54, ref after @ ..]
                | [0x48, 0x83, 0xec, _, ref after @ ..] => after,
                // Copies of arguments: push n(%rbp); mov n(%rbp), %eax; push %rax
                [0xff, 0x75, _, ref after @ ..]
                | [0x8b, 0x45, _, ref after @ ..]
                | [0x50, ref after @ ..] => after,
                // A byte or a short in %esi or %edx is widened.
                [0x0f, 0xb7, 0xf6 | 0xd2, ref after @ ..]
                | [0x0f, 0xb6, 0xd2, ref after @ ..]
                | [0x40, 0x0f, 0xb6, 0xf6, ref after @ ..] => after,
                _ => return None,
            };
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const COMPARE: &[u8] = b"\x81\x3d\x00\x01\x00\x00\x00\xba\x1c\x32";
    const FRAME: &[u8] = b"\x55\x48\x89\xe5";
    const CALL: &[u8] = b"\xff\x15\xf0\xff\xff\xff";

    #[test]
    fn each_known_shape_gives_its_guard_and_its_slot() {
        let decode =
            |parts: &[&[u8]]| Stub::decode(&parts.concat(), 0x1000).map(|stub| (stub.guard, stub.slot));
        assert_eq!(decode(&[COMPARE, b"\x74\x06\xff\x25\x00\x02\x00\x00"]), Some((0x110a, 0x1212)));
        assert_eq!(decode(&[COMPARE, b"\x74\x34", FRAME, b"\xff\x75\x10", CALL]), Some((0x110a, 0x1009)));
        assert_eq!(decode(&[FRAME, b"\x41\x54", COMPARE, b"\x0f\x84\0\0\0\0", CALL]), Some((0x1110, 0x100c)));
        let widened_in_frame = b"\x55\x40\x0f\xb6\xf6\x48\x89\xe5";
        assert_eq!(decode(&[COMPARE, b"\x74\x34", widened_in_frame, CALL]), Some((0x110a, 0x100a)));
    }

    #[test]
    fn any_other_code_is_refused() {
        let other_constant = [&COMPARE[..9], b"\x33"].concat();
        let breakpoint = b"\xcc";
        for parts in [
            &[FRAME, CALL][..],
            &[COMPARE, CALL],
            &[&other_constant, b"\x74\x34", CALL],
            &[breakpoint, COMPARE, b"\x74\x34", CALL],
            &[COMPARE, b"\x74\x34", b"\x48\x89\xf7", CALL],
            &[COMPARE, b"\x74\x34", &CALL[..4]],
        ] {
            assert_eq!(Stub::decode(&parts.concat(), 0x1000), None, "{parts:x?}");
        }
    }
}
