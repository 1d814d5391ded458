"""Score each size of submodel on rows that neither it nor its search has seen."""
