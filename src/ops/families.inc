WK_LISTED(creation)
WK_LISTED(views)
WK_LISTED(reshaping)
WK_LISTED(joining)
