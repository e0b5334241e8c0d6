//! Tiny's corpora. Their answers are worked out here, from its definition and not by its tools.

use std::fmt::Write;

/// Each instruction's name, operand shape and opcode.
fn instructions() -> impl Iterator<Item = (&'static str, &'static str, u32)> {
    super::ISA.lines().filter(|line| !line.starts_with('#')).filter_map(|line| {
        let mut fields = line.split_whitespace();
        Some((fields.next()?, fields.next()?, fields.next()?.parse().ok()?))
    })
}

pub fn encodings() -> String {
    let mut table = String::from("asm\tbytes\n");
    for (name, shape, opcode) in instructions() {
        for (index, immediate) in [0i16, 1, 42, 255, 4096, 32767, -1, -8, -300, -32768].into_iter().enumerate() {
            let index = index as u32;
            let (rd, ra, rb, flag) = (
                (3 * index + 1) % 16,
                (5 * index + 2) % 16,
                (7 * index + 3) % 16,
                u32::from(shape != "mem" && index % 4 == 3),
            );
            let (operands, low) = match shape {
                "rrr" => (format!("r{ra}, r{rb}"), rb << 12),
                "rri" => (format!("r{ra}, {immediate}"), u32::from(immediate as u16)),
                _ => (format!("[r{ra}+{immediate}]"), u32::from(immediate as u16)),
            };
            let word = opcode << 25 | flag << 24 | rd << 20 | ra << 16 | low;
            let _ = writeln!(table, "{name}{} r{rd}, {operands}\t{word:08x}", if flag == 1 { ".s" } else { "" });
        }
    }
    table
}

pub fn results() -> String {
    let mut table = String::from("asm\tinputs\toutputs\n");
    for (name, shape, _) in instructions().filter(|(_, shape, _)| *shape != "mem") {
        for (a, b) in
            [(0u32, 0i16), (7, 3), (3, 7), (0x7fff_ffff, 1), (0x8000_0000, 31), (0xffff_ffff, -1), (0xdead_beef, 4)]
        {
            let (signed, wide) = (a as i32, i32::from(b) as u32);
            let result = match name {
                "add" | "addi" => a.wrapping_add(wide),
                "sub" => a.wrapping_sub(wide),
                "and" => a & wide,
                "or" => a | wide,
                "xor" => a ^ wide,
                "mul" | "muli" => a.wrapping_mul(wide),
                "min" => signed.min(b.into()) as u32,
                "max" => signed.max(b.into()) as u32,
                "shl" => a.wrapping_shl(wide),
                "shr" => a.wrapping_shr(wide),
                "sar" => signed.wrapping_shr(wide) as u32,
                _ => u32::from(signed < b.into()),
            };
            let (operand, second) =
                if shape == "rrr" { ("r3".into(), format!(" r3:u32={b}")) } else { (b.to_string(), String::new()) };
            let _ = writeln!(table, "{name} r1, r2, {operand}\tr2:u32={a:#x}{second}\tr1:u32={result:#x}");
        }
    }
    table
}
