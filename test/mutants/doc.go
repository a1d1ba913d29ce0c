// Package mutants shows that the tests of the safety rules can fail. It breaks one rule at a time in a
// copy of the source, and requires that they notice. The product itself has no switch for any of this.
package mutants
