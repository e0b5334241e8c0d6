//! The names of the bits in the flag registers of well-known CPUs.

/// A flag register, another register that tells its CPU from others, and its bits from the lowest up.
const REGISTERS: [(&str, &str, &str); 7] = [
    ("f", "ix", "C N P/V X H Y Z S"),
    ("f", "sp", "- - - - C H N Z"),
    ("p", "s", "C Z I D B - V N"),
    ("psw", "y", "C Z I H B P V N"),
    ("sr", "d0", "C V Z N X"),
    ("flags", "ax", "CF - PF - AF - ZF SF TF IF DF OF"),
    ("eflags", "eip", "CF - PF - AF - ZF SF TF IF DF OF"),
];

/// The flags among some bits of a register, in a CPU that `has` certain others. The highest comes first.
pub fn named(register: &str, bits: u128, has: impl Fn(&str) -> bool) -> Vec<&'static str> {
    let known = REGISTERS.iter().find(|(own, other, _)| *own == register && has(other));
    let names = known.into_iter().flat_map(|(.., names)| names.split(' ').zip(0..));
    let mut set: Vec<&str> = names.filter(|&(name, at)| name != "-" && bits >> at & 1 == 1).map(|own| own.0).collect();
    set.reverse();
    set
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_register_of_one_name_has_the_flags_of_its_own_cpu() {
        assert_eq!(super::named("f", 0xa8, |other| ["ix", "sp"].contains(&other)), ["S", "Y", "X"]);
        assert_eq!(super::named("f", 0xa8, |other| other == "sp"), ["Z", "H"]);
        assert!(super::named("p", 1, |other| other == "ix").is_empty());
    }
}
