WK_LISTED(errors)
WK_LISTED(parameters)
WK_LISTED(tables)
