use opwatch_model::Kind;

/// Each row as `text = bytes`, with its address if that counts, and `?` if it can't be asked.
fn summary(variant: &str, text: &str) -> Vec<String> {
    let rows = super::read(text, variant, Kind::Encode).unwrap();
    let show = |row: &crate::base::row::Row| {
        let place = if row.placed { format!(" at {:x}", row.address) } else { String::new() };
        let own = if row.variant == variant { String::new() } else { format!(" under {}", row.variant) };
        format!("{} = {}{place}{own}{}", row.asm, row.bytes.as_ref().unwrap(), row.unsupported.map_or("", |_| " ?"))
    };
    rows.iter().map(show).collect()
}

#[test]
fn one_instruction_reads_alike_from_every_tool_and_behind_any_mark() {
    for text in [
        "   0:\t48 ff c3             \tinc    rbx",
        "0: 48 ff c3 inc rbx** wrong",
        "0 <f> (File Offset: 0x40):\n  /* 00 01 02 table */\n 0: 48 ff c3\tinc rbx\n\t\t03:  X86_64_RELOC_SIGNED\tg",
        "Contents of section .text:\n 1020 00006100 00000000 00000467  aa\nDisassembly of section .text:\n 0:\t48 ff c3 \tinc rbx",
        "   0x1000 <std::vector<int>::size()+0>:\t48 ff c3\tinc    rbx\nI tried 2023 01 05 as well.",
        "     1 00000000 48FFC3                  .again inc rbx",
        "0000000000000000 <f+0x3> 48 ff c3 \tinc    rbx   # why",
        "   0x0000000000001000 <+0>:\t48 ff c3           \tinc    rbx",
        "  2b:*\t48 ff c3 \tinc    rbx\t\t<-- trapping instruction",
        "   a:\t|  /-- 48 ff \tinc    rbx\n   c:\t|  |   c3 ",
        "00000000  48FFC3            inc rbx",
        " 0  48 ff c3                                         inc\trbx\n\tcc: 10 (x)",
        "     1 00000000 48FFC3                  again: inc rbx ; why",
        "f:\n48 ff c3\n inc    rbx",
        "f:\n 48 ff\n c3\n401106\n inc    rbx",
        "f:\n 48 ff c3\n401106 inc    rbx",
        "\tinc\trbx                            # encoding: [0x48,0xff,0xc3]",
        "\tinc\trbx    # rbx = 1\n        # encoding: [0x48,0xff,0xc3]",
    ] {
        for mark in ["", "=> ", "> ", "+", "--> "] {
            assert_eq!(
                summary("", &format!("```\nAs I see it:\n{mark}{text}\n```\n")),
                ["inc rbx = 48ffc3"],
                "{mark}{text}"
            );
        }
    }
}

#[test]
fn words_take_the_targets_order_and_mode() {
    let word = "   0:\te3a01005 \tmov\tr1, #5\t@ 0x5\n";
    assert_eq!(summary("arm", word), ["mov r1, #5 = 0510a0e3"]);
    assert_eq!(summary("arm -EB", word), ["mov r1, #5 = e3a01005"]);
    assert_eq!(summary("", &format!("a.o: file format elf32-bigarm\n{word}")), ["mov r1, #5 = e3a01005"]);
    let thumb = "  18:\tbf08      \tit\teq\n  1a:\t4608      \tmoveq\tr0, r1\n  1c:\teb01 0002 \tadd.w\tr0, r1, r2\n  20:\t12345678 \t.word\t0x12345678\n";
    assert_eq!(
        summary("armv7", thumb),
        ["it eq; moveq r0, r1 = 08bf0846 under thumbv7", "add.w r0, r1, r2 = 01eb0200 under thumbv7"]
    );
    assert_eq!(summary("", "\ts_branch f    // 000000000008: BFA0FFFD"), ["s_branch 65533 = fdffa0bf"]);
    let packet = " 0:\t00 42 01 f3\tf3014200 { \tr0 = add(r1,r2)\n 4:\ta3 c0 00 78\t7800c0a3   \tr3 = #0x5 } \n";
    assert_eq!(summary("", packet), ["{ r0 = add(r1,r2); r3 = #0x5 } = 004201f3a3c00078"]);
}

#[test]
fn only_a_branchs_target_is_made_relative() {
    for (variant, line, read) in [
        ("", "a:\teb f4 \tjmp    0 <f<int, 2>()>", "jmp .-0xa = ebf4"),
        ("", "a:\teb f4 \tjmp    0x0", "jmp .-0xa = ebf4"),
        ("", "0:\te8 00 00 00 00 \tcall   5 <f+0x5>\t1: R_X86_64_PLT32\tg-0x4", "call .+0x5 = e800000000"),
        ("", "0000000A  EBF4  jmp short 0x0", "jmp short 0x0 = ebf4 at a"),
        ("aarch64", "c:\t94000000 \tbl\t0 <g>\n\t\t\tc: R_AARCH64_CALL26\tg", "bl .+0x0 = 00000094"),
        ("aarch64", "1004:\tb0000000 \tadrp\tx0, 2000 <g>", "adrp x0, 0x2000 = 000000b0 at 1004"),
        ("mips", "8:\t0c000004 \tjal\t10 <g>", "jal 0x10 = 0c000004 at 8"),
        ("m68k", "8:\t2039 0000 1000 \tmovel 1000 <x>,%d0", "movel 0x1000,%d0 = 203900001000 at 8"),
        ("avr", "80:\t0c 94 34 00 \tjmp\t0x68\t; 0x68 <g>", "jmp 0x68 = 0c943400"),
        ("mips", "14: 08 00 04 00 \tj\t4096 <f+0x1000>", "j 4096 = 08000400"),
        ("x86_64", "13: 74 03 \tje\t <L0>", "je <L0> = 7403 ?"),
        ("bpf", "4: bd 21 01 00 00 00 00 00\tif r1 <= r2 goto +0x1 <L>", "if r1 <= r2 goto +0x1 = bd21010000000000"),
        ("armv7", "\t.code\t16\n\tmovs\tr0, #1 @ encoding: [0x01,0x20]", "movs r0, #1 = 0120 under thumbv7"),
        ("x86_64", "\t.code32\n\tincl\t%eax # encoding: [0x40]", ".code32; incl %eax = 40"),
        ("", "1 00000000 B03B  mov al,';' ; why", "mov al,';' = b03b"),
        ("hppa", " 0  24 41 40 c3  cldwx,3\tr1(sr1,rp),r3", "cldwx,3 r1(sr1,rp),r3 = 244140c3"),
        ("riscv64", "4: 000080e7 \tjalr\tra <f>", "jalr ra = e7800000"),
        ("bpf", "2:\t05 00 fd ff 00 00 00 00\tgoto -0x3 <f>", "goto -0x3 = 0500fdff00000000"),
        ("", "1 00000000 90  f: nop\n2 00000001 EBFD  jmp f", "jmp .-0x1 = ebfd"),
    ] {
        assert_eq!(summary(variant, line).last().unwrap(), read, "{line}");
    }
}

#[test]
fn data_is_left_out_and_what_has_no_answer_says_so() {
    let text = "0:\t41 42 00 01     AB..\n4:\t06 \t(bad)\n5: f0 \tlock\n6: 48 ff 00 \tincq\t(%rax)\n\tcallq g # encoding: [0xe8,A,A,A,A]\n";
    assert_eq!(summary("", text), ["(bad) = 06 ?", "lock incq (%rax) = f048ff00", "callq g = e800000000 ?"]);
    let text = " 1   bits 32\n 2 00000000 0102  x db 1,2\n 3 00000002 E8(00000000)  call g\n 4 00000007 90<rep 2h>  times 2 nop\n";
    assert_eq!(summary("", text), ["call g = e800000000 under 32 ?", "times 2 nop = 9090 under 32"]);
}

#[test]
fn maxwell_control_words_give_reuse_bits() {
    let text = "code for sm_50\n /* 0x0000004000000000 */\n /*0008*/ { MOV R1, R2 ; /* 0x0000000000000001 */\n \
                /*0010*/ @P0 DEPBAR {1}  } /* 0x0000000000000002 */\n";
    let rows = super::read(text, "", Kind::Encode).unwrap();
    assert_eq!(
        Vec::from_iter(rows.iter().map(|row| (&*row.asm, row.reuse))),
        [("MOV R1, R2", 0), ("@P0 DEPBAR {1}", 1)]
    );
}

#[test]
fn a_wide_instruction_has_one_encoding_whatever_its_schedule() {
    let text = ".L_x_0:\n /*0000*/ BRA `(.L_x_0) ; /* 0x0000000000007947 */\n /* 0x041fe20003800000 */\n /*0010*/ .byte 0xff\n";
    assert_eq!(summary("", text), ["BRA 0x0 = 0x040fc000038000000000000000007947"]);
    let decoded = super::read(text, "", Kind::Decode).unwrap();
    assert_eq!(decoded[0].bytes.as_ref().unwrap().hex(), "041fe200038000000000000000007947");
}

#[test]
fn a_line_that_looks_like_a_case_and_is_not_read_is_named() {
    for text in [
        "\n /*0008*/ MOV R1, R2 ; /* 0x4c98",
        "code for sm_80\n /*0000*/ NOP ; /* 0x0000000000007918 */\n",
        "/*0008*/ NOP; /* 0x0000000000007918 */\nhere /*0010*/ NOP; /* 0x0000000000007918 */",
        "\n   0:\tpush %rbp\n",
        "\n   0:\tfadd   %st(1),%st\n",
        "\n   0x1000 <f>:\tpush %rbp\n",
        "0:\t53 \tpush %rbx\nHERE 1:\t5b \tpop %rbx\n",
        "0:\t53 \tpush %rbx\n7:\t5b\n",
        "1 00000000 90  nop\nHERE 2 00000001 90  nop\n",
        "f:\n48 ff c3\ng:\n",
        "0:\t90\tnop\na.out[0x100003f98] <+4>: c3  retq",
        "0:\t90\tnop\n   1 0000 4889E5   \tmovq %rsp,%rbp",
        "0:\t90\tnop\n00007ff6`12341004 4883c428        add     rsp,28h",
        "0:\t90\tnop\nc3    ret",
        "\nnop # encoding: [{{.*}}]",
    ] {
        assert_eq!(super::read(text, "", Kind::Encode).unwrap_err().0, 2, "{text}");
    }
}
