
version: 1  
root: clerk  
agents:  
  clerk: {scopes: [shop.order]}  